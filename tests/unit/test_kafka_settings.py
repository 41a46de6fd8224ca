import pytest
from confluent_kafka import Consumer

from tidegate.errors import UsageError
from tidegate.kafka import KafkaSettings


@pytest.mark.parametrize("role", ["producer", "consumer", "admin"])
@pytest.mark.parametrize("name", ["bootstrap.servers", "metadata.broker.list"])
def test_another_cluster_for_one_client_is_refused(role, name):
    with pytest.raises(UsageError, match=f'"{role}.{name}" is refused: use --destination-bootstrap-servers'):
        KafkaSettings.from_options("one:9092", [f"{role}.{name}=other:9092"])
    assert KafkaSettings.from_options("one:9092", [f"{role}.{name}=one:9092"]).bootstrap_servers == "one:9092"


@pytest.mark.parametrize("size", [1000, 50_000_000])
def test_a_record_size_of_the_users_own_leaves_the_fetch_settings_valid(size):
    settings = KafkaSettings({"message.max.bytes": str(size)})
    settings.create(Consumer, "consumer", settings.fetching(), {"group.id": "g"}).close()
    assert settings.fetching()["fetch.max.bytes"] == max(size, 384 * 1024)
