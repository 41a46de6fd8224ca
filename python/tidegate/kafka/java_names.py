"""The Java client's settings that librdkafka names otherwise, or has no use for."""

import re

RENAMED = {
    "fetch.max.wait.ms": "fetch.wait.max.ms",
    "max.request.size": "producer.message.max.bytes",
    "receive.buffer.bytes": "socket.receive.buffer.bytes",
    "send.buffer.bytes": "socket.send.buffer.bytes",
    "sasl.oauthbearer.client.credentials.client.id": "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",
    "sasl.oauthbearer.assertion.template.file": "sasl.oauthbearer.assertion.jwt.template.file",
}

# Values that librdkafka spells otherwise, by Java's name of the setting.
RESPELT = {
    ("ssl.endpoint.identification.algorithm", ""): "none",
    ("receive.buffer.bytes", "-1"): "0",
    ("send.buffer.bytes", "-1"): "0",
    ("connections.max.idle.ms", "-1"): "0",
    ("group.protocol", "CONSUMER"): "consumer",
    ("client.dns.lookup", "default"): "use_all_dns_ips",
}

# Those that the platforms' sample applications need, and that no file for Tidegate would have on purpose.
BOILERPLATE = ("group.id", "auto.offset.reset")

JAVA_ONLY = re.compile(
    r"""
    # What an application makes of records.
    (default\.)?(key|value)\.((de)?serializer|serde|converter|subject\.name\.strategy).*
    | auto\.register\.schemas | normalize\.schemas | use\.latest\..* | use\.schema\.id | latest\.compatibility\.strict
    | (specific|avro|json|rule|context\.name|reference\.subject)\..* | derive\.type
    | application\.id | replication\.factor | topic
    # Plug-ins and monitoring.
    | interceptor\.classes | partitioner\..* | metric\.reporters | metrics\..* | auto\.include\.jmx\.reporter
    | confluent\.monitoring\..*
    # The Java client's own workings. librdkafka has the first three, but they would not fit Tidegate's transactions.
    | retries | delivery\.timeout\.ms | max\.poll\.records
    | buffer\.memory.* | max\.block\.ms | default\.api\.timeout\.ms | exclude\.internal\.topics | internal\..*
    | metadata\.(max\.idle\.ms|cluster\.check\.enable) | bootstrap\.resolve\.timeout\.ms | compression\.\w+\.level
    | socket\.connection\.setup\.timeout\.max\.ms | share\..* | transaction\.two\.phase\.commit\.enable
    # Java's TLS and login machinery.
    | ssl\.(protocol|enabled\.protocols|provider|(key|trust)manager\.algorithm|secure\.random\.implementation)
    | security\.providers | sasl\.login\.(connect|read|refresh|retry)\..* | sasl\.kerberos\.ticket\..*
    | sasl\.oauthbearer\.((allow|clock|expected|header|jwks|scope)\..*|jwt\.validator\.class)
    """,
    re.VERBOSE,
)

# Those that cannot be passed over, each with what to do.
IMPOSSIBLE = {
    "config.providers": "runs Java classes; write a secret as ${VARIABLE} instead",
    "ssl.engine.factory.class": "is a Java class; give PEM or PKCS12 stores instead",
    "bootstrap.controllers": "names controllers; give the brokers in bootstrap.servers instead",
}
