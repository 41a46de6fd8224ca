import pytest
from confluent_kafka import KafkaError, KafkaException

from tidegate.kafka import Cluster, ClusterError, KafkaSettings


@pytest.mark.parametrize(
    ("code", "replaced"), [(KafkaError.NOT_COORDINATOR, True), (KafkaError.GROUP_AUTHORIZATION_FAILED, False)]
)
def test_a_client_that_asks_a_coordinator_which_has_moved_is_replaced(code, replaced):
    cluster = Cluster(KafkaSettings({}))
    with pytest.raises(ClusterError), cluster._asking("delete the group") as asked:
        raise KafkaException(KafkaError(code))
    assert (cluster._admin is not asked) == replaced
