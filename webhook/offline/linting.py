"""The warnings of the policies under a path, whether or not they have tests."""

import os
import re

from webhook.documents import reading
from webhook.documents.document import Document, InputError
from webhook.documents.finding import find_visible_files
from webhook.policy import bystanders, standard
from webhook.policy.checking import checked
from webhook.policy.loading import TESTS_FILE, Sources, load

_POLICY_ENDINGS = ("Policy", "PolicyBinding")
_KIND_LINE = re.compile(rb"""\bkind["']?\s*:\s*["']?(Namespaced|Validating|ValidatingAdmission)?Policy\b""")


def policy_folders(path: str) -> list[list[str]]:
    """The policy files of each folder. A repository also has manifests, charts and Configs, which are left out."""
    folders: dict[str, list[str]] = {}
    descriptions: dict[str, list[str]] = {}
    for file in find_visible_files(path).files:
        kinds = _acting_kinds(file) if os.path.basename(file) != TESTS_FILE else []
        if any(kind.endswith(_POLICY_ENDINGS) for kind in kinds):
            folders.setdefault(os.path.dirname(file), []).append(file)
        elif "WorkloadKind" in kinds:
            descriptions.setdefault(os.path.dirname(file), []).append(file)
    return [files + descriptions.get(folder, []) for folder, files in folders.items()]


def _acting_kinds(file: str) -> list[str]:
    try:
        documents = _objects_in(file)
    except InputError:
        # A chart's template does not parse either. If this is a policy, loading it gives the error.
        return ["Policy"] if _KIND_LINE.search(reading.read_bytes(file)) else []
    return [document.value["kind"] for document in documents if bystanders.is_meant_to_act(document.value, [])]


def _objects_in(file: str) -> list[Document]:
    objects = [document for document in reading.read_file(file) if bystanders.is_object(document.value)]
    return [item for document in objects for item in reading.unwrap(document)]


def warnings_of(files: list[str]) -> list[str]:
    """Raises InputErrors if the files do not load."""
    policies = list(load(Sources(files, None, False)).policies)
    # A library leaves the bindings to its users, and a policy without one is in no RuleSet.
    bound = {policy.name for policy in policies}
    for file in files:
        for document in _objects_in(file):
            value = document.value
            if value["kind"] == "ValidatingAdmissionPolicy" and value["metadata"]["name"] not in bound:
                policies.append(standard.compile_admission_policy(checked(document, "admission-policy")))
    return [warning for policy in policies for warning in policy.warnings]
