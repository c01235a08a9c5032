package kubeadm_test

import (
	"testing"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/stubhost"
)

func TestTheStoredConfigLosesOnlyOurSettings(t *testing.T) {
	const stored = "apiServer:\n  extraArgs:\n  - name: by-hand\n    value: kept\ndns:\n  imageTag: v1\nimageRepository: registry.k8s.io\n"
	ours := kubeadm.Settings{
		Args:            map[kubeadm.Component]clusterfile.Args{kubeadm.APIServer: {"audit-log-path": kubeadm.AuditDir + "/audit.log"}},
		Digests:         map[string]string{"a.yaml": "1"},
		ImageRepository: "mirror.example.com",
	}
	edited, _, err := kubeadm.WithSettings(stored, ours, nil)
	testenv.Must(t, err)
	testenv.Contains(t, edited, "by-hand", "audit-log-path", "hostPath: "+ours.Dir(), "hostPath: "+kubeadm.AuditDir, "imageRepository: mirror.example.com")
	_, changed, _ := kubeadm.WithSettings(edited, ours, kubeadm.History{ours})
	testenv.Equal(t, "a second apply changes it", changed, false)
	restored, _, err := kubeadm.WithSettings(edited, kubeadm.Settings{}, kubeadm.History{ours})
	testenv.Must(t, err)
	testenv.Equal(t, "the config without them", restored, stored)
}

func TestAServerThatJoinsByItselfGetsTheSettings(t *testing.T) {
	c := cluster()
	c.Nodes.Kubelet.Values = map[string]any{"maxPods": 50}
	c.Nodes.Egress = host.Egress{
		Proxy:      &clusterfile.Proxy{URL: "http://proxy:3128", LoginFromEnv: "LOGIN"},
		Registries: map[string]clusterfile.Registry{"docker.io": {Mirrors: []string{"https://mirror"}}},
	}
	userData, err := kubeadm.CloudInit(c, kubeadm.Node{}, kubeadm.NewToken(time.Hour, ""))
	testenv.Must(t, err)
	testenv.Equal(t, "it fits", len(userData) <= kubeadm.MaxUserData, true)
	h := stubhost.New(t)
	h.Link("rmdir")
	h.Stub("uname", "echo w1")
	h.Succeeds(userData)
	testenv.Contains(t, h.Read(kubeadm.KubeletDir+"/90-kubectl-machines.conf"), "maxPods: 50")
	testenv.Contains(t, h.Read("/etc/given.yaml"), "config-dir", kubeadm.SettingsLabel+"="+c.SettingsDigest())
	testenv.Contains(t, h.Read("/etc/kubectl-machines/proxy.env"), "https_proxy='http://proxy:3128'")
	testenv.Contains(t, h.Read("/etc/containerd/certs.d/docker.io/hosts.toml"), `[host."https://mirror"]`)
}
