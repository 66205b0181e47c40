from polyprobe.studies.settings import declared_models as declared_models
