"""What a team does with policies in a cluster. Each `team` is a harness.Namespace."""

import json
import time

from sandbox.processes import wait_for
from tests.manifests import admission_policy, at, edit, jobset, namespaced_policy

CONFIG_MAPS = {"apiVersion": "v1", "kind": "ConfigMap"}


def own(team, name="mine", **spec):
    return namespaced_policy(name, team.name, **spec)


def dry_run(team, manifest=None, user="alice"):
    return team.kubectl("create", "--dry-run=server", "-o", "json", given=manifest or jobset(), user=user)


def eventually(team, text, manifest=None, seconds=20):
    """Gives kubectl's run once both workers have had time to agree on it."""
    wait_for(lambda: text in dry_run(team, manifest).stderr, f"'{text}'", seconds)
    time.sleep(0.5)
    return dry_run(team, manifest)


def status_of(team, manifest):
    def current():
        named = f"{manifest['kind']}.traingate.dev/{manifest['metadata']['name']}"
        found = json.loads(team.kubectl("get", named, "-o", "json", user=None).stdout)
        return at(found, "status.observedGeneration") == found["metadata"]["generation"] and found["status"]

    status = wait_for(current, "the status", 20)
    time.sleep(0.5)
    return status


def past_the_webhook(release, team, manifest):
    """As if it had been written before traingate checked policies, or under a release that took it."""
    hooks = release.get("validatingwebhookconfiguration/traingate")["webhooks"]
    path = f"/webhooks/{[hook['name'] for hook in hooks].index('policies.validate.traingate.dev')}/objectSelector"
    skip = {"matchExpressions": [{"key": "unchecked", "operator": "DoesNotExist"}]}
    patch = json.dumps([{"op": "add", "path": path, "value": skip}])
    release.kubectl("patch", "validatingwebhookconfiguration/traingate", "--type=json", "-p", patch)
    team.kubectl("label", "tgnpol", manifest["metadata"]["name"], "unchecked=yes")
    marked = edit(manifest, {"metadata.labels.unchecked": "yes"})
    wait_for(lambda: team.apply(marked).returncode == 0, "the write")


def quoting(expression):
    return [
        {
            "name": "quote",
            "expression": f"size([{expression}]) == 0",
            "messageExpression": f"'read %s'.format([{expression}])",
        }
    ]


def reporting(expression, *values):
    """Rules that say which of the values the expression has. An answer would withhold a message that quoted it."""
    return [
        {"name": text.strip('"'), "expression": f"dyn({expression}) != {text}", "message": "read " + text.strip('"')}
        for text in map(json.dumps, values)
    ]


def config_map(name, value):
    return CONFIG_MAPS | {"metadata": {"name": name}, "data": {"value": value}}


def api_servers_policy(team, name, expression, on, **more):
    only_here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.name}}}
    return admission_policy(
        name, {"expression": expression, "message": f"{name} says no"}, on=on, match=only_here, **more
    )
