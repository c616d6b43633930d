"""The names in a run folder. `docs/runs.md` gives their formats."""

FORMAT = 3

# Where the command puts run folders, and where the monitor looks for them.
DEFAULT_PARENT = "runs"

CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
STATUS = "status.json"
SUMMARY = "summary.json"
REPLAY = "replay.gif"
TENSORBOARD = "tensorboard"
CHECKPOINTS = "checkpoints"
STOP = "STOP"
LOCK = ".lock"
ROLL_CALL = ".roll-call"

WRITTEN = (CONFIG, METRICS, STATUS, SUMMARY, REPLAY, TENSORBOARD, CHECKPOINTS, STOP)
