checked: apache/kafka 1eb76443, MirrorSourceConnector, DefaultTopicFilter and the replication policies. Replicator is
  closed source, and was checked against its configuration reference and public configurations.
config: {connector.class: org.apache.kafka.connect.mirror.MirrorSourceConnector, source.cluster.alias: eu}
---
case: it may copy a topic from here, and waits for no one
config: {topics: customers, target.cluster.alias: us}
stores: {us/eu.customers: [keeps, id, email, address.city, "key:id", "headers:user"]}
says: a copy on another
group: ""
---
case: it may have brought a topic here
topics: {eu.people: [email]}
config: {topics: "people, absent"}
writes: {eu/people: [eu.people]}
holds: {store:c/eu/people: [email]}
---
case: patterns, without what is excluded or came from the target
topics: {eu.Shop.Carts: [owner], Shop.Logs: [ip], Shop_x: [ip]}
config: {topics: "Shop.*", topics.exclude: .*Logs, replication.policy.separator: _, target.cluster.alias: Shop}
stores: {Shop/eu_Shop.Orders: [keeps, buyer]}
group: ""
---
case: under one name, either end may be here
config: {topics: "Shop.*", replication.policy.class: org.apache.kafka.connect.mirror.IdentityReplicationPolicy}
stores: {target/Shop.Orders: [keeps, buyer]}
writes: {eu/Shop.Orders: [Shop.Orders]}
group: ""
---
case: Connect has seen it write only topics of this cluster
topics: {eu.people: [email], eu.heartbeats: []}
config: {topics: "people,customers"}
live: {active_topics: [eu.people, eu.heartbeats]}
writes: {eu/people: [eu.people]}
---
case: or of another, which do not become this one's
config: {topics: "Shop.*"}
live: {active_topics: [eu.Shop.Orders]}
stores: {target/eu.Shop.Orders: [keeps, buyer]}
holds: {"topic:eu.Shop.Orders": []}
group: ""
---
case: both the original and the copy are known here
topics: {eu.Shop.Orders: [buyer]}
config: {topics: "Shop.*"}
live: {active_topics: [eu.Shop.Orders]}
stores: {target/eu.Shop.Orders: [keeps, buyer]}
writes: {eu/Shop.Orders: [eu.Shop.Orders]}
group: ""
---
case: a policy that is not known may copy anything, either way
config: {replication.policy.class: com.example.Policy}
stores:
  "*/*": [keeps, "?", id, email, address.city, "key:id", "headers:user", buyer, cards.pan, payload.email, after.email,
    before.email]
writes: {"*": [Shop.Orders, customers, db.public.stock, db.public.users, enveloped, wallets]}
unresolved: [replication.policy.class]
group: ""
---
case: checkpoints carry no records
config: {connector.class: org.apache.kafka.connect.mirror.MirrorCheckpointConnector, topics: customers}
live: {active_topics: [eu.checkpoints.internal]}
---
case: nor do heartbeats
config: {connector.class: org.apache.kafka.connect.mirror.MirrorHeartbeatConnector, topics: customers}
---
case: Replicator's lists, and its format
topics: {people.replica: [email]}
config:
  connector.class: io.confluent.connect.replicator.ReplicatorSourceConnector
  topic.whitelist: people,customers
  topic.regex: Shop.*
  topic.blacklist: customers
  topic.rename.format: ${topic}.replica
stores: {destination/Shop.Orders.replica: [keeps, buyer]}
writes: {source/people: [people.replica]}
group: ""
