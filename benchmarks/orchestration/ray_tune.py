"""The same sweep in Ray Tune, at its fastest: actors reused, no other logger, and Ray started as Tutti starts it."""

import os
import sys

from tutti.orchestrator.execution import privacy

if __name__ == "__main__":
    privacy.confine_ray()
    os.environ.update(
        MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="", TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1"
    )
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    from tutti.orchestrator.execution import cluster

    folder, trials = sys.argv[1], int(sys.argv[2])
    callback = MLflowLoggerCallback(tracking_uri=f"sqlite:///{folder}/mlflow.db", experiment_name="sweep")
    with cluster.embedded():
        tune.Tuner(
            lambda config: {"train_loss": config["number"]},
            param_space={"number": tune.grid_search(list(range(trials)))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=f"{folder}/tune", callbacks=[callback], verbose=0),
        ).fit()
