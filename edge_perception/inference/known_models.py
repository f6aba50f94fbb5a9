"""The names that stand for a model without a path."""

PERSON_AERIAL = "person-aerial"
SHIPPED = PERSON_AERIAL, "person-small"
DEFAULT_MODEL = PERSON_AERIAL
DETR = "detr-resnet-50"
