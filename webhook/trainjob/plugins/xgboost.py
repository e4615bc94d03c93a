"""Trainer's XGBoost plugin: the variables by which the workers find their tracker."""

from webhook.paths import Json
from webhook.trainjob.builders import JobSetBuilder
from webhook.trainjob.plugins import common
from webhook.trainjob.sources import from_plugin

VARIABLES = ("DMLC_TRACKER_URI", "DMLC_TRACKER_PORT", "DMLC_TASK_ID", "DMLC_NUM_WORKER")

_SOURCE = from_plugin("xgboost")


def apply(builder: JobSetBuilder, settings: Json) -> None:
    if (container := builder.container_to_configure) is None:
        return
    env = common.variables(
        {
            "DMLC_TRACKER_URI": common.first_node(builder),
            "DMLC_TRACKER_PORT": common.PORT,
            "DMLC_TASK_ID": common.POD_INDEX,
            "DMLC_NUM_WORKER": builder.num_nodes * max(common.gpus_per_node(builder), 1),
        }
    )
    # Whether these come before or after the TrainJob's variables depends on the order in which Trainer runs this plugin
    # and PlainML, which it draws anew at each start.
    container.add(("env",), env, _SOURCE)
    common.open_port(container, _SOURCE)
