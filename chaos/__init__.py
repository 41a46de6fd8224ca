"""`make chaos`: workers on a real three-broker cluster, under seeded faults. docs/chaos.md has the method."""
