checked: confluentinc/kafka-connect-datagen ae9c03e, MichaelDrogalis/voluble 94d909d, llofberg/kafka-connect-rest
  6288541, jcustenborder/kafka-connect-twitter 6cb28cc and kaliy/kafka-connect-rss 538f1c2. Confluent's JMS and RabbitMQ
  sources are closed source, and were checked against their overviews and public configurations.
config: {}
---
case: Datagen
config:
  connector.class: io.confluent.kafka.connect.datagen.DatagenConnector
  kafka.topic: customers
writes: {generator: [customers]}
---
case: Voluble names its topics in the names of its settings
config:
  connector.class: io.mdrogalis.voluble.VolubleSourceConnector
  genkp.pets.with: x
  genv.pets.owner.matching: customers.key
  genv.customers.email.with: x
writes: {generator: [pets, customers]}
---
case: a queue's options are left out
config:
  connector.class: io.confluent.connect.activemq.ActiveMQSourceConnector
  kafka.topic: customers
  jms.destination.name: signups?token=hunter2-secret
writes: {signups: [customers]}
---
case: RabbitMQ
config:
  connector.class: io.confluent.connect.rabbitmq.RabbitMQSourceConnector
  kafka.topic: customers
  rabbitmq.queue: a,b
writes: {a: [customers], b: [customers]}
---
case: REST writes only its first topic
config:
  connector.class: com.tm.kafka.connect.rest.RestSourceConnector
  rest.source.destination.topics: customers, wallets
writes: {endpoint: [customers]}
---
case: RSS
config:
  connector.class: org.kaliy.kafka.connect.rss.RssSourceConnector
  topic: customers
writes: {feeds: [customers]}
---
case: Twitter
config:
  connector.class: com.github.jcustenborder.kafka.connect.twitter.TwitterSourceConnector
  kafka.status.topic: posts
  kafka.delete.topic: gone
writes: {statuses: [posts, gone]}
