from polyprobe.studies.task_data import read_splits as read_splits
from polyprobe.studies.task_data import read_task as read_task
