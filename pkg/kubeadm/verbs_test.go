package kubeadm_test

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/stubhost"
)

func cluster() kubeadm.Cluster {
	return kubeadm.Cluster{
		Name:        "1234",
		Version:     "v1.34.3",
		Endpoint:    "[fd00::1]:6443",
		PodCIDR:     "10.244.0.0/16",
		ServiceCIDR: "10.96.0.0/12",
		CertSANs:    []string{"*.example.com"},
		CAHashes:    []string{"sha256:" + strings.Repeat("0", 64)},
	}
}

func TestKubeadmAcceptsTheConfigsAndSecretsStayOutOfArguments(t *testing.T) {
	program := filepath.Join(testenv.Assets(t), "kubeadm")
	if _, err := os.Stat(program); err != nil {
		t.Skip("needs kubeadm beside kube-apiserver")
	}
	token := kubeadm.NewToken(time.Hour, "")
	worker := kubeadm.Node{Name: "1234", IP: "10.0.0.2", ExternalCloud: true, Labels: map[string]string{"a": "1"}, Taints: []corev1.Taint{{Key: "gpu", Value: "true", Effect: "NoSchedule"}}}
	controlPlane, pool := kubeadm.Node{Name: "cp", IP: "10.0.0.3,fd00::3", ControlPlane: true}, worker
	pool.Network = netip.MustParsePrefix("10.0.0.0/16")
	userData, err := kubeadm.CloudInit(cluster(), pool, token)
	testenv.Must(t, err)
	for script, want := range map[string]string{
		kubeadm.Init(cluster(), controlPlane).Text:             "taints: []",
		kubeadm.Join(cluster(), controlPlane, token, nil).Text: "advertiseAddress: 10.0.0.3\n",
		kubeadm.Join(cluster(), worker, token, nil).Text:       "name: cloud-provider\n    value: external",
		userData: "name: 'box-1'",
	} {
		h := stubhost.New(t)
		h.Stub("uname", "echo BOX-1")
		h.Stub("ip", "echo '3: enp7s0    inet 10.0.0.9/32 scope global'")
		h.Stub("kubeadm", `case $1 in version) echo v1.34.3 ;; init | join) cp $3 /etc/given.yaml ;; esac`)
		testenv.Lacks(t, h.Succeeds(script), token.String(), "kminit.")
		testenv.Contains(t, h.Read("/etc/given.yaml"), want, "hostname-override")
		if output, err := exec.CommandContext(t.Context(), program, "config", "validate", "--config", h.Root+"/etc/given.yaml").CombinedOutput(); err != nil {
			t.Errorf("%s\n%s", output, h.Read("/etc/given.yaml"))
		}
		if _, err := os.Stat(h.Root + "/run/kubectl-machines/kubeadm.yaml"); err == nil {
			t.Error("the config with the token is left on the host")
		}
		testenv.Contains(t, h.Read("/var/lib/kubectl-machines/host.json"), `{"format":1,"cluster":"1234","stage":"done"`)
	}
}

func TestANewServerJoinsUnderItsWholeName(t *testing.T) {
	userData, err := kubeadm.CloudInit(cluster(), kubeadm.Node{ExternalCloud: true}, kubeadm.NewToken(time.Hour, ""))
	testenv.Must(t, err)
	for metadata, want := range map[string]string{"w1.example.com": "w1.example.com", "renamed.example.com": "w1"} {
		h := stubhost.New(t)
		h.Stub("uname", "echo w1")
		h.Stub("cloud-init", "echo "+metadata)
		h.Succeeds(userData)
		testenv.Contains(t, h.Read("/etc/given.yaml"), "name: '"+want+"'")
	}
}

func TestCompressedUserDataUnpacksItself(t *testing.T) {
	said, err := exec.CommandContext(t.Context(), "sh", "-c", kubeadm.Compressed("#!/bin/sh\nx='$(a) \"b'\necho \"$x\"\nexit 3\n")).Output()
	testenv.Equal(t, "the output", fmt.Sprint(string(said), err), "$(a) \"b\nexit status 3")
}

func TestTheEncryptionKeyIsNeverOverwritten(t *testing.T) {
	h := stubhost.New(t)
	const path = "/etc/kubernetes/encryption/config.yaml"
	h.Stub("kubeadm", "")
	h.Succeeds(kubeadm.Init(cluster(), kubeadm.Node{}).Text)
	key := h.Read(path)
	info, err := os.Stat(h.Root + path)
	testenv.Must(t, err)
	testenv.Equal(t, "its mode", info.Mode(), 0o600)
	h.Succeeds(kubeadm.Init(cluster(), kubeadm.Node{}).Text)
	testenv.Equal(t, "the key", h.Read(path), key)
}

func TestAnUpgradeTakesContainerdAlongUnlessItIsHeld(t *testing.T) {
	for held, upgraded := range map[string]bool{"": true, "containerd.io": false} {
		h := stubhost.New(t)
		h.Write("/etc/release", "1.7.28")
		h.Stub("containerd", "echo containerd a $(cat /etc/release)")
		h.Stub("apt-get", `case "$*" in *--download-only*) ;; *--only-upgrade*) echo 2.2.0 >/etc/release ;; esac`)
		h.Stub("apt-cache", "echo '  Candidate: 1:2.2.0-1'")
		h.Stub("apt-mark", "echo "+held)
		h.Stub("dpkg-query", "echo containerd.io: /usr/bin/containerd")
		h.Stub("dpkg", "")
		h.Stub("kubeadm", "")
		c := cluster()
		c.Version = "v1.38.0"
		calls, err := h.Try(kubeadm.Download(c).Text)
		testenv.Equal(t, "a refusal in "+calls, strings.Contains(calls, "needs containerd 2.0"), !upgraded)
		testenv.Equal(t, "success", err == nil, upgraded)
		testenv.Equal(t, "containerd before the drain", h.Read("/etc/release"), "1.7.28")

		h.Write("/var/lib/kubelet/kubeadm-flags.env", "")
		calls = h.Succeeds(kubeadm.Upgrade(c, host.Facts{}, false).Text)
		testenv.Equal(t, "a restart in "+calls, strings.Contains(calls, "restart containerd"), upgraded)
	}
}

func TestAnUpgradeIsTriedAgainOnlyWhileTheClusterSettles(t *testing.T) {
	preinstalled := kubeadm.Cluster{Name: "prod", Version: "v1.34.3", Packages: clusterfile.Packages{Preinstalled: true}}
	upgrade := kubeadm.Upgrade(preinstalled, host.Facts{}, true).Text
	failingOnce := func(message string) stubhost.Host {
		h := stubhost.New(t)
		h.Stub("sleep", "")
		h.Stub("kubeadm", "[ -e /etc/tried ] || { touch /etc/tried; echo '"+message+"'; exit 1; }")
		return h
	}
	for _, message := range []string{"[ERROR CreateJob]: it did not complete", "FATAL: failed to get config map: unexpected EOF"} {
		testenv.Equal(t, "runs", strings.Count(failingOnce(message).Succeeds(upgrade), "kubeadm upgrade"), 2)
	}
	testenv.Equal(t, "runs", strings.Count(failingOnce("etcd did not come back").Fails(upgrade), "kubeadm upgrade"), 1)

	stuck := failingOnce("")
	stuck.Stub("kubeadm", "echo '[ERROR CreateJob]: it did not complete'; exit 1")
	stuck.Stub("kubectl", "echo 'upgrade-health-check-1-x   0/3 nodes are available'; echo 'coredns-1   Back-off'")
	testenv.Contains(t, stuck.Fails(upgrade), "did not complete\nThe pod of that Job: 0/3 nodes are available")
}
