import sys

import typer

from tidegate.cli.groups import with_groups
from tidegate.cli.kafka_options import DestinationServers
from tidegate.cli.options import (
    ClusterName,
    Files,
    Output,
    Strict,
    counted,
    flow,
    print_json,
    stand_in_for_a_stored_hash_key,
)
from tidegate.cli.registry_options import RegistryOptions


@with_groups
def validate(
    *,
    files: Files,
    registry_options: RegistryOptions,
    cluster: ClusterName = None,
    destination_bootstrap_servers: DestinationServers = None,
    output: Output = "text",
    strict: Strict = False,
) -> None:
    """Compile policies, and print the ones that apply on each route."""
    from tidegate.policies import load
    from tidegate.policies.advice import advise
    from tidegate.policies.overview import overview
    from tidegate.policies.resources import DataQualityRule, PolicyTest

    stand_in_for_a_stored_hash_key()
    policies = load(files, cluster=cluster)
    routes, notes = overview(policies, elsewhere=bool(destination_bootstrap_servers))
    registry = registry_options.open()
    subjects = registry.names() if registry else []
    notes += advise(policies, subjects, lambda subject: registry.latest(subject) if registry else None)
    warnings = policies.warnings()
    for warning in warnings:
        print(warning.render("warning"), file=sys.stderr)
    for note in notes:
        print(f"warning: {note}", file=sys.stderr)
    failed = strict and bool(warnings or notes)
    if output == "json":
        print_json({"routes": routes, "warnings": [f"{each.message} at {each.place}" for each in warnings] + notes})
        raise typer.Exit(int(failed))
    for route in routes:
        print(f"route {route.name}: {flow(route.source, route.destination, destination_bootstrap_servers)}")
        print(f"  policies: {', '.join(route.policies) or 'none'}")
        if route.applied_upstream:
            print(f"  already applied by the route that writes its source: {', '.join(route.applied_upstream)}")
    counts = [
        counted(len(policies.catalog.all(DataQualityRule)), "rule"),
        counted(len(policies.checks) + len(policies.masking) + len(policies.rego), "policy", "policies"),
        counted(len(routes), "route"),
        counted(len(policies.catalog.all(PolicyTest)), "test"),
    ]
    print(f"valid: {', '.join(counts)}")
    raise typer.Exit(int(failed))
