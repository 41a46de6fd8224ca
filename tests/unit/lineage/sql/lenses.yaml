# The expected fields are model-labelled from the dialect's manual. See test_sql_cases.py for the notation.
rename:
  sql: INSERT INTO out SELECT customerId AS cid FROM customers
  out: [cid = customerId, key $ = customerId]
settings and a stream:
  sql: |
    SET defaults.topic.autocreate=true;
    SET auto.offset.reset='earliest';
    INSERT INTO out SELECT STREAM email, country FROM customers;
  out: [email ~ email, key $ = customerId]
star:
  sql: INSERT INTO out SELECT TABLE * FROM customers
  out: [customerId = customerId, email ~ email, address.street ~ street, key $ = customerId]
star without a schema, and names with hyphens:
  sql: INSERT INTO eu.events-2 SELECT STREAM * FROM device-events WHERE device-events.kind = 'ping'
  eu.events-2: [userId = customerId, geo.ip ~ ip]
storage formats:
  sql: INSERT INTO out STORE KEY AS STRING VALUE AS AVRO SELECT STREAM `userId` AS `user id` FROM `device-events`
  out: ["['user id'] = customerId"]
nested fields:
  sql: INSERT INTO out SELECT STREAM address.street AS road, address.city, address AS home FROM customers
  out: [road ~ street, home.street ~ street, key $ = customerId]
nested targets:
  sql: INSERT INTO out SELECT STREAM userId AS who.id, geo.ip AS who.from, kind AS what.kind FROM device-events
  out: [who.id = customerId, who.from ~ ip]
the fields of a struct:
  sql: INSERT INTO out SELECT STREAM address.*, country AS _key FROM customers
  out: [street ~ street]
key into the value:
  sql: INSERT INTO out SELECT STREAM _key AS owner, _value.email AS mail, country AS _key FROM customers
  out: [owner = customerId, mail ~ email]
a new key keeps the value:
  sql: INSERT INTO out SELECT STREAM userId AS _key FROM device-events
  out: [key $ = customerId, userId = customerId, geo.ip ~ ip]
fields of a key:
  sql: INSERT INTO out SELECT STREAM _key.id AS _key.person, _key.id, op FROM shop.users
  out: [key person = customerId, id = customerId]
a field as the whole value:
  sql: INSERT INTO out SELECT STREAM after AS _value FROM shop.users
  out: [id = customerId, key id = customerId]
the whole value as a field:
  sql: INSERT INTO out SELECT STREAM _value AS event FROM device-events
  out: [event.userId = customerId, event.geo.ip ~ ip]
expressions:
  sql: |
    INSERT INTO out SELECT STREAM
      CONCAT(userId, '@', geo.ip) AS login, CAST(userId AS STRING) AS text, battery * 100 AS percent,
      CASE WHEN userId > 100 THEN 'new' ELSE 'old' END AS cohort
    FROM device-events
  out: [login ~ customerId, login ~ ip, text = customerId, cohort ~ customerId]
subtraction without spaces:
  sql: INSERT INTO out SELECT STREAM userId-offset AS shifted FROM device-events
  out: [shifted ~ customerId]
a filter moves nothing:
  sql: INSERT INTO out SELECT STREAM kind FROM device-events WHERE userId = '42' AND geo.ip LIKE '10.%'
  out: []
a filter that equates:
  sql: INSERT INTO out SELECT STREAM owner FROM device-events WHERE owner = userId
  out: [owner = customerId]
join with a table:
  sql: |
    WITH people AS (SELECT TABLE * FROM customers);
    INSERT INTO out SELECT STREAM o.buyer AS who, o.amount, people.email
    FROM orders AS o JOIN people ON o.buyer = people._key;
  out: [who = customerId, email ~ email, key $ = customerId]
  orders: [buyer = customerId]
join within a window:
  sql: |
    INSERT INTO out SELECT STREAM o.*, e.geo.ip AS ip
    FROM orders AS o LEFT JOIN device-events AS e ON e.userId = o.buyer WITHIN 1h WHERE o.amount > 10
  out: [buyer = customerId, ip ~ ip, key $ = customerId]
  orders: [buyer = customerId]
join on the keys:
  sql: INSERT INTO out SELECT STREAM orders._key AS k, amount FROM orders JOIN customers WITHIN 30m
  out: [k = customerId, key $ = customerId]
  orders: [key $ = customerId]
count by an identifier:
  sql: INSERT INTO out SELECT STREAM COUNT(*) AS pings FROM device-events WINDOW BY TUMBLE 1d GROUP BY userId
  out: [key $ = customerId]
count by something else:
  sql: INSERT INTO out SELECT TABLE country, COUNT(*) AS people FROM customers GROUP BY country
  out: []
hopping window and a key of two fields:
  sql: |
    INSERT INTO out SELECT STREAM AVG(battery) AS battery, COLLECT(geo.ip, 10) AS ips
    FROM device-events EVENTTIME BY ts WINDOW BY HOP 10m,1m GROUP BY userId, kind
  out: [ips ~ ip, key userId = customerId]
several views and aliases without AS:
  sql: |
    SET defaults.topic.autocreate=true;
    WITH c AS (SELECT TABLE _key, email FROM customers), o AS (SELECT STREAM * FROM orders WHERE amount >= 10.5)
    INSERT INTO out SELECT STREAM o.orderId AS _key, o._value.buyer, x.email mail, 'a;b' AS tag, "text" AS other
    FROM o INNER JOIN c x ON o.buyer = x._key
  out: [buyer = customerId, mail ~ email]
  orders: [buyer = customerId]
wildcards with targets:
  sql: INSERT INTO out SELECT STREAM _key.* AS k, after.* AS _key, _headers.trace AS trace FROM shop.users
  out: [k.id = customerId, key id = customerId]
a header as a field:
  sql: INSERT INTO out SELECT STREAM _headers.user AS who, _meta.offset AS at FROM clicks
  out: [who = customerId, headers user = customerId]
a nested field in a key of several:
  sql: INSERT INTO out SELECT TABLE COUNT(*) AS n FROM customers GROUP BY address.street, country
  unresolved: composite key
  possibly: [out]
lateral join:
  sql: INSERT INTO out SELECT STREAM basketId, item.giftFor AS friend, item.sku FROM baskets LATERAL items AS item
  out: [friend = customerId]
arrays and maps:
  sql: INSERT INTO out SELECT STREAM items[0].giftFor AS friend, contacts['home'].phone AS tel, items FROM baskets
  out: [friend = customerId, tel ~ phone, items.giftFor = customerId]
subquery:
  sql: INSERT INTO out SELECT STREAM s.u AS person FROM (SELECT STREAM userId AS u, geo FROM device-events) AS s
  out: [person = customerId]
headers pass:
  sql: INSERT INTO out SELECT STREAM page FROM clicks
  out: [headers user = customerId]
two statements:
  sql: |
    WITH named AS (SELECT STREAM userId AS u, geo.ip AS ip FROM device-events)
    INSERT INTO people SELECT STREAM u FROM named;
    INSERT INTO places SELECT STREAM ip FROM named;
  people: [u = customerId]
  places: [ip ~ ip]
chain in reverse order:
  sql:
    - INSERT INTO third SELECT STREAM b AS c FROM second
    - INSERT INTO second SELECT STREAM a AS b FROM first
    - INSERT INTO first SELECT STREAM userId AS a FROM device-events
  first: [a = customerId]
  second: [b = customerId]
  third: [c = customerId]
cycle:
  sql:
    - INSERT INTO ping SELECT STREAM userId AS a FROM device-events
    - INSERT INTO pong SELECT STREAM a AS b, c AS d FROM ping
    - INSERT INTO ping SELECT STREAM b AS c FROM pong
  ping: [a = customerId, c = customerId]
  pong: [b = customerId, d = customerId]
a field that the schema lacks:
  sql: INSERT INTO out SELECT STREAM customerid FROM customers
  unresolved: no source has the field "customerid"
  possibly: [out]
an expression without an alias:
  sql: INSERT INTO out SELECT STREAM UPPER(email) FROM customers
  unresolved: column 1 has no alias
  possibly: [out]
what follows an unresolved processor is possibly personal:
  sql:
    - INSERT INTO first SELECT STREAM email FROM customers SAMPLE 10 PERCENT
    - INSERT INTO second SELECT STREAM anything FROM first
  unresolved: syntax is not understood
  possibly: [first, second]
a JSON Schema that allows other properties:
  sql: INSERT INTO out SELECT STREAM *, author.personId AS id, extra FROM tickets
  out: [author.personId = customerId, id = customerId]
bare names in a join with a topic that has no schema:
  sql: INSERT INTO out SELECT STREAM email, amount, kind FROM customers JOIN device-events ON customerId = owner WITHIN 5m
  out: [email ~ email, key $ = customerId]
  device-events: [owner = customerId]
