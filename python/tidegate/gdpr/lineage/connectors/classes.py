"""The connector classes that Tidegate knows, each with its system and its reader."""

import re
from functools import partial

from tidegate.gdpr.lineage.connectors import lenses, mirrors, mongodb, sinks, sources
from tidegate.gdpr.lineage.connectors.config import Config, UnreadableConfig

_LENSES = "io.lenses.streamreactor.connect"
_DEBEZIUM = ["Db2", "Informix", "MariaDb", "MongoDb", "MySql", "Oracle", "SqlServer", "Vitess"]
_MIRROR_MAKER = "org.apache.kafka.connect.mirror.Mirror"
_JMS = ["activemq.ActiveMQ", "ibm.mq.IbmMQ", "jms.Jms", "solace.Solace"]
_to_kafka_topic = partial(sources.one_topic, topic="kafka.topic")
_jms = partial(_to_kafka_topic, origins="jms.destination.name")

SINKS: dict[str, tuple[str, sinks.Sink]] = {
    "com.datastax.kafkaconnector.DseSinkConnector": ("cassandra", sinks.datastax),
    "com.datastax.oss.kafka.sink.CassandraSinkConnector": ("cassandra", sinks.datastax),
    "com.mongodb.kafka.connect.MongoSinkConnector": ("mongodb", mongodb.sink),
    "com.snowflake.kafka.connector.SnowflakeSinkConnector": ("snowflake", sinks.snowflake),
    "com.snowflake.kafka.connector.SnowflakeStreamingSinkConnector": (
        "snowflake",
        partial(sinks.snowflake, sanitizes=False),
    ),
    "com.wepay.kafka.connect.bigquery.BigQuerySinkConnector": ("bigquery", sinks.bigquery),
    "io.confluent.connect.cassandra.CassandraSinkConnector": ("cassandra", sinks.confluent_cassandra),
    "io.confluent.connect.elasticsearch.ElasticsearchSinkConnector": ("elasticsearch", sinks.elasticsearch),
    "io.confluent.connect.gcs.GcsSinkConnector": ("gcs", sinks.confluent_gcs),
    "io.confluent.connect.hdfs.HdfsSinkConnector": ("hdfs", sinks.hdfs),
    "io.confluent.connect.hdfs3.Hdfs3SinkConnector": ("hdfs", sinks.hdfs),
    "io.confluent.connect.jdbc.JdbcSinkConnector": ("jdbc", sinks.confluent_jdbc),
    "io.confluent.connect.s3.S3SinkConnector": ("s3", sinks.confluent_s3),
    "io.debezium.connector.jdbc.JdbcSinkConnector": ("jdbc", sinks.debezium_jdbc),
    "io.debezium.connector.mongodb.MongoDbSinkConnector": ("mongodb", sinks.debezium_mongodb),
    f"{_LENSES}.aws.s3.sink.S3SinkConnector": ("s3", lenses.s3),
    f"{_LENSES}.cassandra.CassandraSinkConnector": ("cassandra", lenses.cassandra),
    f"{_LENSES}.cassandra.sink.CassandraSinkConnector": ("cassandra", lenses.cassandra_json),
    f"{_LENSES}.elastic.ElasticSinkConnector": ("elasticsearch", lenses.elasticsearch),
    f"{_LENSES}.mongodb.sink.MongoSinkConnector": ("mongodb", lenses.mongodb),
    "org.apache.iceberg.connect.IcebergSinkConnector": ("iceberg", sinks.iceberg),
    "org.apache.kafka.connect.file.FileStreamSinkConnector": ("file", sinks.file),
    "streams.kafka.connect.sink.Neo4jSinkConnector": ("neo4j", sinks.neo4j),
}
# Sources to Connect, but what they read may be the traced cluster.
MIRRORS: dict[str, mirrors.MirrorReader] = {
    "io.confluent.connect.replicator.ReplicatorSourceConnector": mirrors.replicator,
    f"{_MIRROR_MAKER}SourceConnector": mirrors.mirror_maker,
}
SOURCES: dict[str, tuple[str, sources.Source]] = {
    **{name: ("kafka", partial(mirrors.originals, read)) for name, read in MIRRORS.items()},
    **{f"{_MIRROR_MAKER}{name}Connector": ("kafka", mirrors.bookkeeping) for name in ("Checkpoint", "Heartbeat")},
    **{f"io.confluent.connect.{name}SourceConnector": ("jms", _jms) for name in _JMS},
    "com.github.jcustenborder.kafka.connect.twitter.TwitterSourceConnector": ("twitter", sources.twitter),
    "com.mongodb.kafka.connect.MongoSourceConnector": ("mongodb", mongodb.source),
    "com.tm.kafka.connect.rest.RestSourceConnector": ("http", sources.rest),
    "io.confluent.connect.jdbc.JdbcSourceConnector": ("jdbc", sources.jdbc),
    "io.confluent.connect.mqtt.MqttSourceConnector": ("mqtt", partial(_to_kafka_topic, origins="mqtt.topics")),
    "io.confluent.connect.rabbitmq.RabbitMQSourceConnector": (
        "rabbitmq",
        partial(_to_kafka_topic, origins="rabbitmq.queue"),
    ),
    "io.confluent.kafka.connect.datagen.DatagenConnector": (
        "datagen",
        partial(_to_kafka_topic, name="generator", note=sources.MADE_UP),
    ),
    "io.debezium.connector.postgresql.PostgresConnector": ("postgresql", sources.debezium),
    **{f"io.debezium.connector.{name.lower()}.{name}Connector": (name.lower(), sources.debezium) for name in _DEBEZIUM},
    f"{_LENSES}.mqtt.source.MqttSourceConnector": ("mqtt", sources.lenses_mqtt),
    "io.mdrogalis.voluble.VolubleSourceConnector": ("voluble", sources.voluble),
    "org.apache.kafka.connect.file.FileStreamSourceConnector": ("file", sources.file),
    "org.kaliy.kafka.connect.rss.RssSourceConnector": ("rss", partial(sources.one_topic, topic="topic", name="feeds")),
}


def class_of(config: Config) -> str:
    """A key of SINKS or SOURCES. Connect also takes a class's simple name, with or without its `Connector`."""
    written = config.java_class("connector.class")
    name = re.sub(r"\.elastic\d\.", ".elastic.", written.replace("com.datamountaineer.", "io.lenses."))
    if name in SINKS or name in SOURCES:
        return name
    has_kcql = any(setting.endswith(".kcql") for setting in config.names())
    endings = (f".{name}", f".{name}Connector")
    found = [each for each in [*SINKS, *SOURCES] if each.endswith(endings) and each.startswith(_LENSES) == has_kcql]
    if len(found) != 1:
        raise UnreadableConfig(f"the class {written} is {'the name of several connectors' if found else 'not known'}")
    return found[0]
