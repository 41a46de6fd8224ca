"""`make chaos`: workers on a real three-broker cluster, under seeded faults. docs/operations.md has the method."""
