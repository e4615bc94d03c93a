"""The command lines and the configuration files of a node's programs."""

import json
from pathlib import Path

from sandbox import binaries
from sandbox.node.images import BASE
from sandbox.node.network import BRIDGE, NODE_ADDRESS, POD_RANGE
from sandbox.node.requirements import CNI_PLUGINS

NODE_NAME = "node"


def commands(folder: Path, kubeconfig: Path, cgroup: str) -> list[list[str]]:
    """Writes the files that the commands name into the folder, which has the API server's certificates."""
    as_admin = f"--kubeconfig={kubeconfig}"
    alone = ["--leader-elect=false", "--secure-port=0"]
    return [
        ["containerd", f"--config={_containerd_config(folder)}"],
        [binaries.find("kube-scheduler"), as_admin, *alone],
        [
            binaries.find("kube-controller-manager"),
            as_admin,
            *alone,
            f"--root-ca-file={folder}/ca.crt",
            f"--service-account-private-key-file={folder}/tls.key",
            f"--flex-volume-plugin-dir={folder}/volume-plugins",
        ],
        [
            binaries.find("kubelet"),
            as_admin,
            f"--config={_kubelet_config(folder, cgroup)}",
            f"--hostname-override={NODE_NAME}",
            f"--node-ip={NODE_ADDRESS}",
        ],
        [
            binaries.find("kube-proxy"),
            as_admin,
            f"--hostname-override={NODE_NAME}",
            f"--cluster-cidr={POD_RANGE}",
            "--oom-score-adj=0",
            # The size of the connection table is shared with the machine, and 0 leaves it alone.
            "--conntrack-max-per-core=0",
        ],
        [binaries.find("coredns"), f"-conf={_corefile(folder, kubeconfig)}"],
    ]


def _write(file: Path, text: str) -> Path:
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    return file


def _containerd_config(folder: Path) -> Path:
    addresses = {"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": BRIDGE, "isGateway": True, "ipam": addresses}
    cni = _write(folder / "cni/pods.conflist", json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}))
    return _write(
        folder / "containerd.toml",
        f"""
        version = 2
        # This plugin would make a folder in the machine's /opt.
        disabled_plugins = ["io.containerd.internal.v1.opt"]

        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{BASE}"
        cni = {{bin_dir = "{CNI_PLUGINS}", conf_dir = "{cni.parent}"}}
        # A profile would be loaded into the machine's kernel, and stay there.
        disable_apparmor = true
        disable_hugetlb_controller = true
        # To lower a score takes CAP_SYS_RESOURCE, which root does not have everywhere.
        restrict_oom_score_adj = true
        """,
    )


def _kubelet_config(folder: Path, cgroup: str) -> Path:
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cgroupRoot": f"/{cgroup}",
        "volumePluginDir": f"{folder}/volume-plugins",
        "clusterDNS": [NODE_ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        # The kubelet then only checks the kernel's settings, and writes none.
        "protectKernelDefaults": True,
        # A change of a ConfigMap would otherwise take a minute to reach a pod.
        "syncFrequency": "3s",
        # Only what is inside the node's network can reach the kubelet.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        # The machine's swap and disks are not the node's to manage, and an image that is removed cannot be pulled.
        "failSwapOn": False,
        "failCgroupV1": False,
        "localStorageCapacityIsolation": False,
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        # The defaults of these two take CAP_SYS_RESOURCE.
        "oomScoreAdj": 0,
        "maxOpenFiles": 4096,
    }
    return _write(folder / "kubelet.json", json.dumps(config))


def _corefile(folder: Path, kubeconfig: Path) -> Path:
    return _write(
        folder / "Corefile",
        f"""
        . {{
            bind {NODE_ADDRESS}
            kubernetes cluster.local {{
                kubeconfig {kubeconfig} sandbox
            }}
        }}
        """,
    )
