# The expected fields are model-labelled from the dialect's manual. See test_sql_cases.py for the notation.
undeclared names match in any case:
  sql: create stream Renamed as select CustomerID as cid, email from Customers emit changes;
  RENAMED: [CID = customerId, EMAIL ~ email, key $ = customerId]
quoted names keep their case:
  sql: CREATE STREAM `out` AS SELECT userId AS `personId`, geo->ip AS "Ip" FROM `device-events`;
  out: [personId = customerId, Ip ~ ip]
star:
  sql: CREATE STREAM s WITH (KAFKA_TOPIC='out', PARTITIONS=3) AS SELECT * FROM customers WHERE country = 'PT';
  out: [CUSTOMERID = customerId, EMAIL ~ email, ADDRESS.STREET ~ street, key $ = customerId]
star without a schema:
  sql: CREATE STREAM copy AS SELECT * FROM `device-events`;
  COPY: [USERID = customerId, GEO.ip ~ ip]
star gives only the declared columns:
  sql: |
    CREATE STREAM people (id VARCHAR KEY, country VARCHAR, address STRUCT<city VARCHAR>)
      WITH (kafka_topic='customers', value_format='avro');
    CREATE STREAM places AS SELECT * FROM people;
  PLACES: [key $ = customerId]
columns inferred from the schema:
  sql: |
    CREATE SOURCE TABLE people (id STRING PRIMARY KEY) WITH (KAFKA_TOPIC='customers', VALUE_FORMAT='AVRO');
    CREATE TABLE mails AS SELECT id, email FROM people;
  MAILS: [key $ = customerId, EMAIL ~ email]
a stream without a key column drops the key:
  sql: |
    CREATE STREAM people WITH (KAFKA_TOPIC='customers', VALUE_FORMAT='AVRO');
    CREATE STREAM countries AS SELECT country FROM people;
  COUNTRIES: []
declared by a later processor:
  sql:
    - CREATE STREAM pings AS SELECT userId AS who, geo->ip FROM events;
    - |
      CREATE STREAM events (userId BIGINT, geo STRUCT<ip STRING, lat DOUBLE>)
        WITH (KAFKA_TOPIC='device-events', VALUE_FORMAT='JSON');
  PINGS: [WHO = customerId, IP ~ ip]
custom type:
  sql:
    - |
      CREATE STREAM events (geo PLACE) WITH (KAFKA_TOPIC='device-events', VALUE_FORMAT='JSON');
      CREATE STREAM places AS SELECT geo AS at FROM events;
    - CREATE TYPE place AS STRUCT<ip STRING, lat DOUBLE>;
  PLACES: [AT.IP ~ ip]
structs:
  sql: |
    CREATE STREAM s AS SELECT address->*, STRUCT(id := customerId, land := country) AS who,
      MAP('mail' := email, 'city' := address->city) AS facts FROM customers;
  S: [STREET ~ street, WHO.ID = customerId, FACTS.mail ~ email, key $ = customerId]
arrays and maps:
  sql: |
    CREATE STREAM s AS SELECT items[1]->giftFor AS friend, items[1]->sku AS sku, contacts['home']->phone AS tel,
      contacts AS book, ARRAY_LENGTH(items) AS size FROM baskets;
  S: [FRIEND = customerId, TEL ~ phone, BOOK.*.PHONE ~ phone, SIZE ~ customerId]
explode:
  sql: CREATE STREAM s AS SELECT basketId, EXPLODE(items)->giftFor AS friend, EXPLODE(items) AS item FROM baskets;
  S: [FRIEND = customerId, ITEM.GIFTFOR = customerId]
lambdas:
  sql: |
    CREATE STREAM s AS SELECT TRANSFORM(items, i => i->giftFor) AS friends, TRANSFORM(items, i => i->sku) AS skus,
      FILTER(items, i => i->sku LIKE 'A%') AS some FROM baskets;
  S: [FRIENDS = customerId, SOME.GIFTFOR = customerId]
expressions:
  sql: |
    CREATE STREAM s AS SELECT COALESCE(userId, 'nobody') AS who, CAST(userId AS BIGINT) AS number, UCASE(userId),
      MASK(geo->ip), ROWTIME AS seen, TIMESTAMPADD(DAYS, 1, ts) AS due FROM `device-events`;
  S: [WHO = customerId, NUMBER = customerId, KSQL_COL_0 ~ customerId, KSQL_COL_1 ~ ip]
JSON in a string:
  sql: |
    CREATE STREAM raw (body STRING) WITH (KAFKA_TOPIC='device-events', VALUE_FORMAT='KAFKA');
    CREATE STREAM s WITH (VALUE_FORMAT='JSON') AS
      SELECT EXTRACTJSONFIELD(body, '$.userId') AS who, EXTRACTJSONFIELD(body, '$.geo.lat') AS lat FROM raw;
  S: [WHO = customerId]
a value that is not wrapped:
  sql: CREATE STREAM s WITH (WRAP_SINGLE_VALUE=false) AS SELECT userId FROM `device-events`;
  S: [$ = customerId]
partition by moves a column to the key:
  sql: CREATE STREAM s AS SELECT customerId, email FROM customers PARTITION BY customerId EMIT CHANGES;
  S: [key $ = customerId, EMAIL ~ email]
partition by moves the old key to the value:
  sql: |
    CREATE STREAM people (id STRING KEY, country STRING) WITH (KAFKA_TOPIC='customers', VALUE_FORMAT='AVRO');
    CREATE STREAM s AS SELECT * FROM people PARTITION BY country;
  S: [ID = customerId]
partition by null:
  sql: CREATE STREAM s AS SELECT country FROM customers PARTITION BY NULL;
  S: []
a copy of the key in the value:
  sql: CREATE TABLE t AS SELECT userId, AS_VALUE(userId) AS who, COUNT(*) AS n FROM `device-events` GROUP BY userId;
  T: [key $ = customerId, WHO = customerId]
tumbling window:
  sql: |
    CREATE TABLE t AS SELECT userId, COUNT(*) AS n, LATEST_BY_OFFSET(geo->ip) AS ip, WINDOWSTART AS since
    FROM `device-events` WINDOW TUMBLING (SIZE 1 HOUR, GRACE PERIOD 5 MINUTES)
    WHERE kind <> 'test' GROUP BY userId HAVING COUNT(*) > 3 EMIT FINAL;
  T: [key $ = customerId, IP ~ ip]
aggregates that keep the identifier:
  sql: |
    CREATE TABLE t AS SELECT country, LATEST_BY_OFFSET(customerId) AS newest, COLLECT_SET(customerId) AS everyone,
      COUNT_DISTINCT(customerId) AS n FROM customers WINDOW SESSION (60 SECONDS) GROUP BY country;
  T: [NEWEST = customerId, EVERYONE = customerId, N ~ customerId]
a key of two columns:
  sql: |
    CREATE TABLE t WITH (KEY_FORMAT='JSON') AS SELECT kind, e.userId AS who, SUM(battery) AS total
    FROM `device-events` e WINDOW HOPPING (SIZE 30 SECONDS, ADVANCE BY 10 SECONDS) GROUP BY userId, kind;
  T: [key WHO = customerId]
a Protobuf key is wrapped:
  sql: CREATE STREAM s WITH (FORMAT='PROTOBUF') AS SELECT userId, kind FROM `device-events` PARTITION BY userId;
  S: [key USERID = customerId]
a Protobuf key from the registry:
  sql: |
    CREATE STREAM u (op STRING) WITH (KAFKA_TOPIC='shop.users', FORMAT='PROTOBUF');
    CREATE STREAM s AS SELECT * FROM u;
  unresolved: the columns of its key come from a schema that is not known
  possibly: [S]
a struct with the name of its source:
  sql: CREATE STREAM s AS SELECT geo->ip AS a, geo.geo->ip AS b, geo.ip AS c FROM `device-events` geo;
  S: [A ~ ip, B ~ ip]
stream and table:
  sql: |
    CREATE TABLE people (id STRING PRIMARY KEY, email STRING) WITH (KAFKA_TOPIC='customers', VALUE_FORMAT='AVRO');
    CREATE STREAM s AS SELECT o.buyer, p.id AS person, amount, email FROM orders o LEFT JOIN people p ON o.buyer = p.id;
  S: [key $ = customerId, PERSON = customerId, EMAIL ~ email]
  orders: [buyer = customerId]
star in a join has prefixes:
  sql: CREATE STREAM s AS SELECT * FROM orders o JOIN customers c WITHIN 2 HOURS ON o.buyer = c.customerId;
  S: [key $ = customerId, C_CUSTOMERID = customerId, C_EMAIL ~ email, C_ADDRESS.STREET ~ street]
  orders: [buyer = customerId]
a join with a new key:
  sql: |
    CREATE STREAM s AS SELECT o.orderId, o.buyer FROM orders o
    INNER JOIN `device-events` e WITHIN (1 HOUR, 2 HOURS) GRACE PERIOD 15 MINUTES ON e.userId = o.buyer
    PARTITION BY o.orderId;
  S: [BUYER = customerId]
  orders: [buyer = customerId]
a full join has a key of its own:
  sql: |
    CREATE STREAM s AS SELECT ROWKEY AS k, o.buyer, c.country
    FROM orders o FULL OUTER JOIN customers c WITHIN 1 DAY ON o.buyer = c.customerId;
  S: [key $ = customerId, BUYER = customerId]
  orders: [buyer = customerId]
a foreign-key join keeps the left key:
  sql: |
    CREATE TABLE o (id BIGINT PRIMARY KEY, buyer STRING) WITH (KAFKA_TOPIC='orders', VALUE_FORMAT='AVRO');
    CREATE TABLE c (id STRING PRIMARY KEY, email STRING) WITH (KAFKA_TOPIC='customers', VALUE_FORMAT='AVRO');
    CREATE TABLE t AS SELECT o.id, buyer, c.id FROM o JOIN c ON o.buyer = c.id;
  T: [BUYER = customerId, C_ID = customerId]
  orders: [buyer = customerId]
three sources, of which one has no schema:
  sql: |
    CREATE STREAM s AS SELECT c.customerId AS id, o.amount, e.ownerId AS owner, geo->ip FROM customers c
      JOIN orders o WITHIN 1 HOUR ON c.customerId = o.buyer
      JOIN `device-events` e WITHIN 1 HOUR ON o.buyer = e.ownerId;
  S: [key $ = customerId, OWNER = customerId, IP ~ ip]
  orders: [buyer = customerId]
  device-events: [ownerId = customerId]
insert into:
  sql: |
    CREATE STREAM audit (who STRING, what STRING) WITH (KAFKA_TOPIC='audit-log', VALUE_FORMAT='JSON', PARTITIONS=1);
    INSERT INTO audit SELECT userId AS who, kind AS what FROM `device-events`;
    INSERT INTO audit (who, what) VALUES ('system', 'start');
  audit-log: [WHO = customerId]
a header as a column:
  sql: |
    CREATE STREAM c (page STRING, u BYTES HEADER('user')) WITH (KAFKA_TOPIC='clicks', VALUE_FORMAT='JSON');
    CREATE STREAM s AS SELECT page, FROM_BYTES(u, 'utf8') AS who FROM c;
  S: [WHO ~ customerId, headers user = customerId]
chain in reverse order:
  sql:
    - CREATE STREAM third AS SELECT * FROM second PARTITION BY kind;
    - CREATE STREAM second AS SELECT who AS person, kind FROM first;
    - CREATE STREAM first AS SELECT userId AS who, kind FROM `device-events` PARTITION BY userId;
  FIRST: [key $ = customerId]
  SECOND: [key $ = customerId]
  THIRD: [PERSON = customerId]
cycle:
  sql:
    - CREATE STREAM retry AS SELECT a AS b, b AS a FROM work;
    - INSERT INTO work SELECT * FROM retry;
    - |
      CREATE STREAM work (a STRING, b STRING) WITH (KAFKA_TOPIC='work', VALUE_FORMAT='JSON');
      INSERT INTO work SELECT userId AS a, '' AS b FROM `device-events`;
  work: [A = customerId, B = customerId]
  RETRY: [A = customerId, B = customerId]
after Lenses:
  sql:
    - CREATE STREAM s AS SELECT * FROM middle;
    - lenses: INSERT INTO middle SELECT STREAM userId AS who.personId FROM device-events
  middle: [who.personId = customerId]
  S: [WHO.PERSONID = customerId]
star in a join of unknown columns:
  sql: CREATE STREAM s AS SELECT * FROM orders o JOIN `device-events` e WITHIN 1 HOUR ON o.buyer = e.userId;
  unresolved: those of a source are unknown
  possibly: [S]
declared in two ways:
  sql:
    - CREATE STREAM src (email STRING) WITH (KAFKA_TOPIC='customers', VALUE_FORMAT='AVRO');
    - CREATE STREAM src (email STRING) WITH (KAFKA_TOPIC='orders', VALUE_FORMAT='AVRO');
    - CREATE STREAM s AS SELECT email FROM src;
  unresolved: declared in more than one way
  possibly: [S]
a sink connector:
  sql: |
    CREATE STREAM s WITH (KAFKA_TOPIC='mails') AS SELECT geo->ip FROM `device-events`;
    DROP CONNECTOR IF EXISTS c;
    CREATE SINK CONNECTOR IF NOT EXISTS c WITH ('topics'='mails', 'connection.password'='hunter2', 'key.ignore'=true,
      "connector.class"='io.confluent.connect.elasticsearch.ElasticsearchSinkConnector', `tasks.max`=2);
  mails: [IP ~ ip]
  stores: {elasticsearch mails: [IP ~ ip]}
a dropped sink keeps what it wrote:
  sql:
    - |
      CREATE SINK CONNECTOR c WITH ('topics'='device-events', 'connection.password'='hunter2', 'key.ignore'=true,
        'connector.class'='io.confluent.connect.elasticsearch.ElasticsearchSinkConnector');
    - DROP CONNECTOR c;
  unresolved: the connector "C" is dropped
  stores: {elasticsearch device-events: [userId = customerId, geo.ip ~ ip]}
a setting that renames every topic:
  sql: SET 'ksql.output.topic.name.prefix'='eu-'; CREATE STREAM s AS SELECT email FROM customers;
  unresolved: ksql.output.topic.name.prefix is not followed
  possibly: [S]
a JSON Schema that allows other properties:
  sql: CREATE STREAM a AS SELECT * FROM tickets; CREATE STREAM b AS SELECT author->personId AS id, extra FROM tickets;
  A: [AUTHOR.PERSONID = customerId]
  B: [ID = customerId]
star and a new key without a schema:
  sql: |
    CREATE STREAM a AS SELECT * FROM `device-events` PARTITION BY userId;
    CREATE STREAM b AS SELECT userId AS who, kind FROM a PARTITION BY kind;
  A: [key $ = customerId, GEO.ip ~ ip]
  B: [WHO = customerId]
a nested key leaves the column of the same name:
  sql: CREATE STREAM s AS SELECT * FROM `device-events` PARTITION BY sender->userId;
  S: [USERID = customerId, GEO.ip ~ ip]
DELIMITED goes by the order of its writer:
  sql:
    - |
      CREATE STREAM src (k STRING KEY, email STRING, b STRING, c STRING) WITH (KAFKA_TOPIC='mid', FORMAT='DELIMITED');
      CREATE STREAM s WITH (FORMAT='JSON') AS SELECT * FROM src;
    - CREATE STREAM m WITH (KAFKA_TOPIC='mid', FORMAT='DELIMITED') AS SELECT customerId, email, country FROM customers;
  mid: [key $ = customerId, CUSTOMERID = customerId, EMAIL ~ email]
  S: [key $ = customerId, EMAIL = customerId, B ~ email]
DELIMITED of unknown order keeps its key:
  sql: |
    CREATE STREAM src (k STRING KEY, a STRING, country STRING) WITH (KAFKA_TOPIC='customers', FORMAT='DELIMITED');
    CREATE STREAM s AS SELECT k, country FROM src;
    CREATE STREAM keys AS SELECT k, 1 AS n FROM src;
  S: [key $ = customerId, $ ~ customerId, $ ~ email, $ ~ street]
  KEYS: [key $ = customerId]
  unresolved: '"customers" is read by position'
  possibly: [S]
a key of several DELIMITED columns:
  sql: |
    CREATE STREAM src (a STRING KEY, b STRING KEY, op STRING)
      WITH (KAFKA_TOPIC='shop.users', KEY_FORMAT='DELIMITED', VALUE_FORMAT='JSON');
    CREATE STREAM s AS SELECT * FROM src;
  S: [key A ~ customerId, key B ~ customerId]
  unresolved: '"shop.users" is read by position'
  possibly: [S]
an annotation that has no position can be in any column:
  sql: |
    CREATE STREAM c (a STRING, b STRING) WITH (KAFKA_TOPIC='device-events', VALUE_FORMAT='DELIMITED');
    INSERT INTO c SELECT buyer AS a, 'x' AS b FROM orders;
    CREATE STREAM s AS SELECT a, UCASE(b) AS b FROM c;
  S: [A ~ customerId, A ~ ip, B ~ customerId, B ~ ip]
a join marks a field by its position:
  sql: |
    CREATE STREAM o (n BIGINT, who STRING, x DOUBLE, y BIGINT) WITH (KAFKA_TOPIC='orders', VALUE_FORMAT='DELIMITED');
    CREATE STREAM s AS SELECT who, n, x FROM o JOIN customers c WITHIN 1 HOUR ON o.who = c.customerId;
  S: [key $ = customerId]
  orders: [buyer = customerId]
partition by puts the old key last:
  sql: |
    CREATE STREAM people (id STRING KEY, email STRING, country STRING) WITH (KAFKA_TOPIC='customers', VALUE_FORMAT='AVRO');
    CREATE STREAM mid WITH (VALUE_FORMAT='DELIMITED') AS SELECT * FROM people PARTITION BY country;
    CREATE STREAM src (a STRING, b STRING) WITH (KAFKA_TOPIC='MID', VALUE_FORMAT='DELIMITED');
    CREATE STREAM s AS SELECT * FROM src;
  MID: [EMAIL ~ email, ID = customerId]
  S: [A ~ email, B = customerId]
a name that no writer of DELIMITED gives:
  sql: |
    CREATE STREAM m WITH (KAFKA_TOPIC='mid', VALUE_FORMAT='DELIMITED') AS SELECT userId, kind FROM `device-events`;
    CREATE STREAM s AS SELECT who FROM mid;
  mid: [USERID = customerId]
  unresolved: no source has the field "WHO"
  possibly: [S]
star into DELIMITED from columns without an order:
  sql: CREATE STREAM s WITH (VALUE_FORMAT='DELIMITED') AS SELECT * FROM profiles;
  unresolved: whose order is not known
  possibly: [S]
PROTOBUF_NOSR goes by position, in structs too:
  sql: |
    CREATE STREAM mid WITH (FORMAT='PROTOBUF_NOSR') AS SELECT customerId, country, address FROM customers PARTITION BY customerId;
    CREATE STREAM src (k STRING KEY, a STRING, b STRUCT<city STRING, x STRING>) WITH (KAFKA_TOPIC='MID', FORMAT='PROTOBUF_NOSR');
    CREATE STREAM s WITH (FORMAT='JSON') AS SELECT * FROM src;
  MID: [key CUSTOMERID = customerId, ADDRESS.STREET ~ street]
  S: [key $ = customerId, B.CITY ~ street]
PROTOBUF_NOSR trusts a schema's order only under its names:
  sql: |
    CREATE STREAM same (customerId STRING, email STRING, country STRING, address STRUCT<street STRING, city STRING>)
      WITH (KAFKA_TOPIC='customers', VALUE_FORMAT='PROTOBUF_NOSR');
    CREATE STREAM other (a STRING, b STRING, c STRING, d STRUCT<e STRING, f STRING>)
      WITH (KAFKA_TOPIC='customers', VALUE_FORMAT='PROTOBUF_NOSR');
    CREATE STREAM s AS SELECT customerId, country FROM same;
    CREATE STREAM t AS SELECT c FROM other;
  S: [CUSTOMERID = customerId]
  T: [C ~ customerId, C ~ email, C ~ street]
  unresolved: '"customers" is read by position'
  possibly: [T]
a lone column is the whole value, whatever its name:
  sql: |
    CREATE STREAM raw (country STRING) WITH (KAFKA_TOPIC='customers', VALUE_FORMAT='KAFKA');
    CREATE STREAM s WITH (VALUE_FORMAT='JSON') AS SELECT country AS c FROM raw;
  S: [C.customerId = customerId, C.email ~ email, C.address.street ~ street]
