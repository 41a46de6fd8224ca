# The expected fields are model-labelled from the dialect's manual. See test_sql_cases.py for the notation.
undeclared tables are topics:
  sql: INSERT INTO `out` SELECT customerId AS cid, country FROM customers
  out: [cid = customerId]
star:
  sql: INSERT INTO copy SELECT c.* FROM customers AS c WHERE country IN ('PT', 'ES')
  copy: [customerId = customerId, email ~ email, address.street ~ street]
insert goes by position:
  sql: |
    CREATE TABLE sink (a STRING, b STRING) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');
    INSERT INTO sink SELECT customerId AS b, country AS a FROM customers;
  out: [a = customerId]
insert with a list of columns:
  sql: |
    CREATE TABLE sink (a STRING, b STRING, c STRING) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');
    INSERT INTO sink (c, a) SELECT customerId, email FROM customers;
  out: [c = customerId, a ~ email]
computed and virtual columns take no position:
  sql: |
    CREATE TABLE sink (
      part INT METADATA FROM 'partition' VIRTUAL, now AS PROCTIME(), ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp',
      who STRING NOT NULL COMMENT 'the customer'
    ) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');
    INSERT INTO sink SELECT CURRENT_TIMESTAMP, customerId FROM customers;
  out: [who = customerId]
declared by a later processor:
  sql:
    - INSERT INTO `out` SELECT * FROM events
    - |
      CREATE TEMPORARY TABLE IF NOT EXISTS events (
        userId BIGINT, geo ROW<lat DOUBLE>, ts TIMESTAMP(3), login AS CONCAT('u', CAST(userId AS STRING)),
        WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
      ) WITH ('connector' = 'kafka', 'topic' = 'device-events', 'format' = 'json')
  out: [userId = customerId, login ~ customerId]
each processor keeps its own tables:
  sql:
    - |
      CREATE TABLE src (email STRING) WITH ('connector' = 'kafka', 'topic' = 'customers', 'format' = 'avro-confluent');
      INSERT INTO a SELECT * FROM src;
    - |
      CREATE TABLE src (email STRING) WITH ('connector' = 'kafka', 'topic' = 'orders', 'format' = 'avro-confluent');
      INSERT INTO b SELECT * FROM src;
  a: [email ~ email]
  b: []
key fields:
  sql: |
    CREATE TABLE sink (k_id STRING, mail STRING) WITH (
      'connector' = 'kafka', 'topic' = 'out', 'key.format' = 'json', 'key.fields' = 'k_id',
      'key.fields-prefix' = 'k_', 'value.format' = 'json', 'value.fields-include' = 'EXCEPT_KEY');
    INSERT INTO sink SELECT customerId, email FROM customers;
  out: [key id = customerId, mail ~ email]
a raw key:
  sql: |
    CREATE TABLE src (k STRING, country STRING) WITH (
      'connector' = 'kafka', 'topic' = 'customers', 'key.format' = 'raw', 'key.fields' = 'k',
      'value.format' = 'avro-confluent', 'value.fields-include' = 'EXCEPT_KEY');
    INSERT INTO `out` SELECT * FROM src;
  out: [k = customerId]
aggregate into an upsert table:
  sql: |
    CREATE TABLE totals (who BIGINT, pings BIGINT, ip STRING, PRIMARY KEY (who) NOT ENFORCED)
      WITH ('connector' = 'upsert-kafka', 'topic' = 'out', 'key.format' = 'json', 'value.format' = 'json');
    INSERT INTO totals SELECT userId, COUNT(*), LAST_VALUE(geo.ip) FROM `device-events` GROUP BY userId;
  out: [key who = customerId, who = customerId, ip ~ ip]
change events:
  sql: |
    CREATE TABLE users (id BIGINT, plan STRING) WITH ('connector' = 'kafka', 'topic' = 'shop.users', 'format' = 'debezium-json');
    CREATE TABLE sink (who BIGINT, plan STRING) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'canal-json');
    INSERT INTO plain SELECT * FROM users;
    INSERT INTO sink SELECT * FROM users;
  plain: [id = customerId]
  out: [data.who = customerId, old.who = customerId]
several topics:
  sql: |
    CREATE TABLE a (userId STRING, visitor STRING) WITH ('connector' = 'kafka', 'topic' = 'clicks;device-events', 'format' = 'json');
    CREATE TABLE b WITH ('connector' = 'kafka', 'topic-pattern' = 'device-.*', 'format' = 'json') LIKE a (EXCLUDING OPTIONS);
    INSERT INTO listed SELECT * FROM a;
    INSERT INTO matched SELECT * FROM b;
  listed: [userId = customerId, visitor = customerId]
  matched: [userId = customerId]
headers:
  sql: |
    CREATE TABLE c (page STRING, headers MAP<STRING, BYTES> METADATA) WITH ('connector' = 'kafka', 'topic' = 'clicks', 'format' = 'json');
    INSERT INTO `out` SELECT page, CAST(headers['user'] AS STRING) AS who, headers['trace'] AS trace FROM c;
  out: [who = customerId]
rows are assigned by position:
  sql: |
    CREATE TABLE sink (who ROW<land STRING, id STRING>, home ROW(line STRING, town STRING))
      WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');
    INSERT INTO sink SELECT ROW(country, customerId), address FROM customers;
  out: [who.id = customerId, home.line ~ street]
arrays and maps:
  sql: |
    INSERT INTO `out` SELECT items[1].giftFor AS friend, b.contacts['home'].phone AS tel,
      MAP['first', items[1].giftFor, 'sku', items[1].sku] AS facts, ARRAY[basketId] AS ids FROM baskets b
  out: [friend = customerId, tel ~ phone, facts.first = customerId]
unnest an array of rows:
  sql: INSERT INTO `out` SELECT basketId, t.product, t.friend FROM baskets CROSS JOIN UNNEST(items) AS t (product, friend)
  out: [friend = customerId]
unnest a map:
  sql: INSERT INTO `out` SELECT place, contact.phone AS tel FROM baskets, UNNEST(contacts) AS t (place, contact)
  out: [tel ~ phone]
unnest with a bare alias:
  sql: |
    INSERT INTO a SELECT friend FROM clicks CROSS JOIN UNNEST(ARRAY[visitor, referrer]) AS friend;
    INSERT INTO b SELECT item.giftFor, n FROM baskets, UNNEST(items) AS item, UNNEST(items) WITH ORDINALITY AS t (s, g, n);
  a: [friend = customerId]
  b: [giftFor = customerId]
tables as Confluent Cloud declares them:
  sql: |
    CREATE TABLE mails (id STRING NOT NULL, mail STRING, seen TIMESTAMP_LTZ(3)) DISTRIBUTED BY HASH(id) INTO 6 BUCKETS;
    ALTER TABLE customers MODIFY WATERMARK FOR $rowtime AS $rowtime;
    INSERT INTO mails SELECT customerId, email, $rowtime FROM `prod`.`cluster`.`customers`;
  mails: [key id = customerId, mail ~ email]
window join with named arguments:
  sql: |
    INSERT INTO `out` SELECT l.buyer, COALESCE(r.geo.ip, 'none') AS ip FROM (
      SELECT * FROM TABLE(HOP(DATA => TABLE orders, TIMECOL => DESCRIPTOR(ts), SLIDE => INTERVAL '5' MINUTES, SIZE => INTERVAL '1' HOUR))
    ) l FULL OUTER JOIN TABLE(SESSION(TABLE `device-events` PARTITION BY userId, DESCRIPTOR(ts), INTERVAL '5' MINUTES)) r
    ON l.buyer IS NOT DISTINCT FROM r.userId AND l.window_start = r.window_start
  out: [buyer = customerId, ip ~ ip]
  orders: [buyer = customerId]
named windows and JSON functions:
  sql: |
    INSERT INTO `out` SELECT FIRST_VALUE(userId) OVER w AS head, SUM(battery) OVER w AS total,
      JSON_OBJECT(KEY 'ip' VALUE geo.ip ABSENT ON NULL) AS doc, FLOOR(ts TO HOUR) AS h, TIMESTAMPDIFF(DAY, ts, NOW()) AS age
    FROM `device-events` WINDOW w AS (PARTITION BY kind ORDER BY ts ROWS BETWEEN 5 PRECEDING AND CURRENT ROW)
  out: [head = customerId, doc ~ ip]
grouping sets:
  sql: |
    INSERT INTO `out` SELECT country, customerId, LISTAGG(DISTINCT email, ';') AS mails FROM customers
    GROUP BY GROUPING SETS ((country, customerId), (country), ())
  out: [customerId = customerId, mails ~ email]
lateral subquery and values:
  sql: |
    INSERT INTO `out` SELECT o.buyer, c.mail, v.label FROM orders o,
      LATERAL (SELECT email AS mail FROM customers WHERE customerId = o.buyer ORDER BY country LIMIT 1) c,
      (VALUES (1, 'a'), (2, 'b')) AS v (n, label)
  out: [buyer = customerId, mail ~ email]
  orders: [buyer = customerId]
a JSON Schema goes by name:
  sql: |
    CREATE TABLE sink (who STRING, age INT) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');
    INSERT INTO sink SELECT * FROM profiles;
  out: [who = customerId]
a JSON Schema has no positions:
  sql: |
    CREATE TABLE sink (a STRING, b INT) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');
    INSERT INTO sink SELECT * FROM profiles;
  unresolved: is filled by position
  possibly: [out]
table function:
  sql: |
    CREATE TEMPORARY FUNCTION pieces AS 'org.example.Pieces' LANGUAGE JAVA;
    INSERT INTO `out` SELECT country, word FROM customers LEFT JOIN LATERAL TABLE(pieces(email)) AS t (word) ON TRUE;
  out: [word ~ email]
expressions:
  sql: |
    INSERT INTO `out` SELECT SHA256(customerId) AS digest, SUBSTRING(email FROM 1 FOR 3) || '***' AS hint,
      IF(country = 'PT', customerId, NULL) AS local, TRIM(BOTH ' ' FROM country) AS land, LEFT(address.street, 2),
      EXTRACT(YEAR FROM CURRENT_DATE) AS `year`, customerId IS NULL AS anonymous FROM customers
  out: [digest ~ customerId, hint ~ email, local = customerId, EXPR$4 ~ street, anonymous ~ customerId]
join:
  sql: INSERT INTO `out` SELECT o.*, c.country FROM orders o JOIN customers c ON (o.buyer = c.customerId AND o.amount > 0)
  out: [buyer = customerId]
  orders: [buyer = customerId]
join under OR:
  sql: INSERT INTO `out` SELECT o.buyer FROM orders o JOIN customers c ON o.buyer = c.customerId OR o.amount > 0
  out: []
join under NOT:
  sql: INSERT INTO `out` SELECT o.buyer FROM orders o JOIN customers c ON NOT (o.buyer = c.customerId)
  out: []
join using:
  sql: |
    CREATE VIEW bought (customerId, amount) AS SELECT buyer, amount FROM orders;
    CREATE TABLE sink (a STRING, b DOUBLE, c STRING) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');
    INSERT INTO sink SELECT * FROM bought JOIN (SELECT email, customerId FROM customers) USING (customerId);
  out: [a = customerId, c ~ email]
  orders: [buyer = customerId]
interval join and a chain of equalities:
  sql: |
    INSERT INTO `out` SELECT b.basketId FROM baskets b, orders o, `device-events` e
    WHERE b.basketId = o.buyer AND o.buyer = CAST(e.userId AS STRING) AND o.ts BETWEEN e.ts - INTERVAL '4' HOUR AND e.ts
  out: [basketId = customerId]
  orders: [buyer = customerId]
  baskets: [basketId = customerId]
self join:
  sql: |
    INSERT INTO `out` SELECT a.invitedBy AS inviter, b.invitedBy AS other
    FROM `device-events` a JOIN `device-events` b ON a.invitedBy = b.userId
  out: [inviter = customerId, other = customerId]
  device-events: [invitedBy = customerId]
temporal join:
  sql: |
    INSERT INTO `out` SELECT orderId, buyer, email FROM orders
    LEFT JOIN customers FOR SYSTEM_TIME AS OF orders.ts ON orders.buyer = customers.customerId
  out: [buyer = customerId, email ~ email]
  orders: [buyer = customerId]
lookup in a table that another job fills:
  sql:
    - |
      CREATE TABLE db (id STRING PRIMARY KEY NOT ENFORCED, mail STRING)
        WITH ('connector' = 'jdbc', 'url' = 'jdbc:postgresql://db/shop', 'table-name' = 'people', 'password' = 'hunter2');
      INSERT INTO db SELECT customerId, email FROM customers;
    - |
      CREATE TABLE lookup (id STRING, mail STRING) WITH ('connector' = 'jdbc', 'table-name' = 'people');
      INSERT INTO `out` SELECT /*+ LOOKUP('table'='p', 'async'='true') */ o.buyer, p.mail
      FROM orders AS o JOIN lookup FOR SYSTEM_TIME AS OF PROCTIME() AS p ON o.buyer = p.id;
  out: [buyer = customerId, mail ~ email]
  # The table may hold more than what the first job wrote.
  unresolved: it has no schema
  possibly: [out]
  stores: {jdbc people: [id = customerId, mail ~ email]}
other connectors are stores:
  sql: |
    CREATE TABLE search (who STRING) WITH ('connector' = 'elasticsearch-7', 'index' = 'people');
    CREATE TABLE files (mail STRING, dt STRING) PARTITIONED BY (dt)
      WITH ('connector' = 'filesystem', 'path' = 's3://key:hunter2@lake/mails', 'format' = 'parquet');
    CREATE TABLE nowhere (who STRING) WITH ('connector' = 'blackhole');
    INSERT INTO search SELECT customerId FROM customers;
    INSERT OVERWRITE files PARTITION (dt = '2026-01-01') SELECT email FROM customers;
    INSERT INTO nowhere SELECT customerId FROM customers;
  stores: {elasticsearch people: [who = customerId], "filesystem s3://lake/mails": [mail ~ email]}
window table:
  sql: |
    INSERT INTO `out` SELECT window_start, window_end, userId, COUNT(*) AS n, COUNT(DISTINCT geo.ip) AS ips
    FROM TABLE(TUMBLE(TABLE `device-events`, DESCRIPTOR(ts), INTERVAL '10' MINUTES))
    GROUP BY window_start, window_end, userId
  out: [userId = customerId, ips ~ ip]
group window:
  sql: |
    INSERT INTO `out` SELECT TUMBLE_START(ts, INTERVAL '1' DAY) AS `day`, kind, COUNT(*) FILTER (WHERE battery < 5) AS low
    FROM `device-events` GROUP BY TUMBLE(ts, INTERVAL '1' DAY), kind
  out: []
deduplication:
  sql: |
    INSERT INTO `out` SELECT email, n, before FROM (
      SELECT *, ROW_NUMBER() OVER (PARTITION BY customerId ORDER BY country DESC) AS n,
        LAG(customerId, 1) OVER (ORDER BY country) AS before FROM customers
    ) WHERE n = 1
  out: [email ~ email, before = customerId]
common table expressions:
  sql: |
    INSERT INTO `out`
    WITH a AS (SELECT customerId AS x, email FROM customers), b (y) AS (SELECT x FROM a)
    SELECT y AS z FROM b
  out: [z = customerId]
union goes by position:
  sql: |
    INSERT INTO `out` SELECT buyer AS who, 'order' AS what FROM orders
    UNION ALL SELECT visitor AS what, page AS who FROM clicks
    UNION ALL (SELECT 'nobody', email FROM customers)
  out: [who = customerId, what ~ email]
except takes nothing from its right:
  sql: INSERT INTO `out` SELECT country FROM customers EXCEPT SELECT email FROM customers
  out: []
in a subquery:
  sql: INSERT INTO `out` SELECT buyer, amount FROM orders WHERE buyer IN (SELECT customerId FROM customers)
  out: [buyer = customerId]
  orders: [buyer = customerId]
not in a subquery:
  sql: INSERT INTO `out` SELECT buyer FROM orders WHERE buyer NOT IN (SELECT customerId FROM customers)
  out: []
exists:
  sql: INSERT INTO `out` SELECT buyer FROM orders o WHERE EXISTS (SELECT 1 FROM customers c WHERE c.customerId = o.buyer)
  out: [buyer = customerId]
  orders: [buyer = customerId]
scalar subquery:
  sql: INSERT INTO `out` SELECT orderId, (SELECT MAX(email) FROM customers c WHERE c.customerId = o.buyer) AS mail FROM orders o
  out: [mail ~ email]
  orders: [buyer = customerId]
statement set:
  sql: |
    SET 'pipeline.name' = 'fan-out';
    EXECUTE STATEMENT SET BEGIN
      INSERT INTO a SELECT customerId FROM customers;
      INSERT INTO b SELECT email FROM customers;
    END;
  a: [customerId = customerId]
  b: [email ~ email]
views in reverse order:
  sql:
    - INSERT INTO `out` SELECT * FROM default_catalog.shop.second
    - CREATE VIEW shop.second AS SELECT a AS b FROM first
    - CREATE TEMPORARY VIEW first AS SELECT userId AS a FROM `device-events`
  out: [b = customerId]
create table as:
  sql: |
    CREATE TABLE mails WITH ('connector' = 'kafka', 'topic' = 'first', 'format' = 'json') AS SELECT email AS m FROM customers;
    INSERT INTO second SELECT * FROM mails;
  first: [m ~ email]
  second: [m ~ email]
a written topic has known columns:
  sql:
    - |
      CREATE TABLE sink (a STRING, b STRING) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');
      INSERT INTO sink SELECT * FROM middle;
    - INSERT INTO middle SELECT country, customerId FROM customers
  middle: [customerId = customerId]
  out: [b = customerId]
pattern recognition:
  sql: |
    INSERT INTO `out` SELECT * FROM `device-events`
    MATCH_RECOGNIZE (PARTITION BY userId ORDER BY ts MEASURES A.kind AS kind PATTERN (A B+) DEFINE B AS B.battery < 5)
  unresolved: "line 2: MATCH_RECOGNIZE is not followed"
  possibly: [out]
star by position from unknown columns:
  sql: |
    CREATE TABLE sink (a STRING, b STRING) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');
    INSERT INTO sink SELECT * FROM `device-events`;
  unresolved: unknown or do not fit
  possibly: [out]
a hint that changes the topic:
  sql: INSERT INTO `out` SELECT * FROM orders /*+ OPTIONS('topic'='customers') */
  unresolved: a hint that changes
  possibly: [out]
views that define each other:
  sql: [CREATE VIEW a AS SELECT * FROM b, CREATE VIEW b AS SELECT * FROM a, INSERT INTO `out` SELECT * FROM a]
  unresolved: defined by itself
  possibly: [out]
a hint that changes the target:
  sql: INSERT INTO `out` /*+ OPTIONS('topic'='other') */ SELECT email FROM customers
  unresolved: a hint that changes
  possibly: [other, out]
an unreadable target still has its topic:
  sql: |
    CREATE TABLE sink (a STRING UNIQUE) WITH ('connector' = 'kafka', 'topic' = 'out', 'properties.password' = 'hunter2');
    INSERT INTO sink SELECT email FROM customers;
  unresolved: the columns of "sink" are not known
  possibly: [out]
a format of the user's own:
  sql: |
    CREATE TABLE src (a STRING) WITH ('connector' = 'kafka', 'topic' = 'customers', 'format' = 'in-house');
    INSERT INTO `out` SELECT a FROM src;
  unresolved: the format "in-house" is not followed
  possibly: [out]
a pattern that could take for ever:
  sql: |
    CREATE TABLE src (a STRING) WITH ('connector' = 'kafka', 'topic-pattern' = '(.*)*x', 'format' = 'json');
    INSERT INTO `out` SELECT a FROM src;
  unresolved: too intricate
  possibly: [out]
CSV goes by the schema's order:
  sql: |
    CREATE TABLE src (a STRING, now AS PROCTIME(), customerId STRING, ts BIGINT METADATA FROM 'offset', c STRING,
      d ROW<city STRING, street STRING>) WITH ('connector' = 'kafka', 'topic' = 'customers', 'format' = 'csv');
    INSERT INTO `out` SELECT * FROM src;
  out: [a = customerId, customerId ~ email, d.city ~ street]
plain Avro goes by position, and its JSON encoding by name:
  sql: |
    CREATE TABLE src (email STRING, b STRING, c STRING, d ROW<e STRING, f STRING>)
      WITH ('connector' = 'kafka', 'topic' = 'customers', 'value.format' = 'avro');
    CREATE TABLE named WITH ('value.avro.encoding' = 'json') LIKE src;
    INSERT INTO a SELECT * FROM src;
    INSERT INTO b SELECT * FROM named;
  a: [email = customerId, b ~ email, d.e ~ street]
  b: [email ~ email]
CSV takes the names of the schema that it is written into:
  sql: |
    CREATE TABLE sink (buyer BIGINT, who STRING, x DOUBLE, y BIGINT)
      WITH ('connector.type' = 'kafka', 'connector.topic' = 'orders', 'format.type' = 'csv');
    INSERT INTO sink (who) SELECT customerId FROM customers;
  orders: [buyer = customerId]
CSV that does not fit the schema that it is written into:
  sql: |
    CREATE TABLE sink (a STRING, b STRING) WITH ('connector' = 'kafka', 'topic' = 'orders', 'format' = 'csv');
    INSERT INTO sink SELECT customerId, email FROM customers;
  unresolved: has another number of fields
  possibly: [orders]
two writers of CSV share the first one's names:
  sql:
    - |
      CREATE TABLE one (a STRING, b STRING, c STRING) WITH ('connector' = 'kafka', 'topic' = 'mid', 'format' = 'csv');
      INSERT INTO one SELECT customerId, country, country FROM customers;
    - |
      CREATE TABLE two (c STRING, a STRING, b STRING) WITH ('connector' = 'kafka', 'topic' = 'mid', 'format' = 'csv');
      INSERT INTO two SELECT userId, geo.ip, kind FROM `device-events`;
    - |
      CREATE TABLE src (x STRING, y STRING, z STRING) WITH ('connector' = 'kafka', 'topic' = 'mid', 'format' = 'csv');
      INSERT INTO `out` SELECT x, UPPER(y) AS y, UPPER(z) AS z FROM src;
  mid: [a = customerId, b ~ ip]
  out: [x = customerId, y ~ ip]
a writer of unknown order hides the positions:
  sql: |
    CREATE TABLE t (a STRING, b STRING) WITH ('connector' = 'kafka', 'topic' = 'mid', 'format' = 'csv');
    INSERT INTO t SELECT email, country FROM customers;
    INSERT INTO mid SELECT country AS b, email AS a FROM customers;
    INSERT INTO `out` SELECT b FROM t;
  mid: [a ~ email]
  out: [b ~ email]
  unresolved: '"mid" is read by position'
  possibly: [out]
a CSV key goes by the order of key.fields:
  sql:
    - |
      CREATE TABLE sink (id STRING, land STRING) WITH ('connector' = 'kafka', 'topic' = 'mid',
        'key.format' = 'csv', 'key.fields' = 'land;id', 'value.format' = 'json');
      INSERT INTO sink SELECT customerId, country FROM customers;
    - ksql: |
        CREATE STREAM src (id STRING KEY, who STRING KEY, land STRING)
          WITH (KAFKA_TOPIC='mid', KEY_FORMAT='DELIMITED', VALUE_FORMAT='JSON');
        CREATE STREAM s WITH (KEY_FORMAT='JSON') AS SELECT * FROM src;
  mid: [key id = customerId, id = customerId]
  S: [key WHO = customerId]
a JSON Schema gives CSV no order:
  sql: |
    CREATE TABLE src (age INT, who STRING) WITH ('connector' = 'kafka', 'topic' = 'profiles', 'format' = 'csv');
    INSERT INTO `out` SELECT * FROM src;
  out: [age ~ customerId, who ~ customerId]
  unresolved: '"profiles" is read by position'
  possibly: [out]
CSV files that are read under other names:
  sql:
    - |
      CREATE TABLE f (mail STRING, land STRING) WITH ('connector' = 'filesystem', 'path' = '/lake', 'format' = 'csv');
      INSERT INTO f SELECT email, country FROM customers;
    - |
      CREATE TABLE f (a STRING, b STRING) WITH ('connector' = 'filesystem', 'path' = '/lake', 'format' = 'csv');
      INSERT INTO orders (buyer) SELECT a FROM f;
  orders: [buyer ~ email]
  unresolved: is read by position
  possibly: [orders]
  stores: {filesystem /lake: [mail ~ email, $ ~ email]}
the same names in another order are assigned by position:
  sql: |
    CREATE TABLE src (address ROW<street STRING, city STRING>) WITH ('connector' = 'kafka', 'topic' = 'customers', 'format' = 'json');
    CREATE TABLE sink (home ROW<city STRING, street STRING>) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');
    INSERT INTO sink SELECT address FROM src;
  out: [home.city ~ street]
