"""The names that stand for a model without a path."""

PERSON_AERIAL, PERSON_SMALL = SHIPPED = "person-aerial", "person-small"
DEFAULT_MODEL = PERSON_AERIAL
DETR = "detr-resnet-50"
