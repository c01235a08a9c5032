package addons_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/fakehetzner"
)

var (
	suite       testenv.Suite
	with, field = apiserver.With, apiserver.Field
	token       = strings.Repeat("Tok3n678", 8)
)

func TestMain(m *testing.M) { suite.Main(m) }

type object = apiserver.Object

// cluster is a kubeadm cluster with no add-ons. Manifests come from the directory from.
type cluster struct {
	*testenv.Env
	project *fakehetzner.Project
	from    string
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{Env: suite.New(t), from: t.TempDir()}
	for kind := range strings.FieldsSeq(`v1/ConfigMap v1/Secret v1/Service v1/ServiceAccount apps/v1/Deployment apps/v1/DaemonSet apps/v1/StatefulSet policy/v1/PodDisruptionBudget
		storage.k8s.io/v1/StorageClass storage.k8s.io/v1/CSIDriver rbac.authorization.k8s.io/v1/ClusterRole rbac.authorization.k8s.io/v1/ClusterRoleBinding rbac.authorization.k8s.io/v1/Role rbac.authorization.k8s.io/v1/RoleBinding`) {
		for _, label := range []string{"kubectl-machines.dev/part-of", "kubectl-machines.dev/inventory", "theirs"} {
			testenv.Must(t, c.Purge(t.Context(), schema.FromAPIVersionAndKind(filepath.Dir(kind), filepath.Base(kind)), client.HasLabels{label}))
		}
	}
	c.Delete(named("v1 Secret kube-system/hcloud"))
	c.PretendKubeadm("10.200.0.0/16")
	c.PretendPodsRun()
	c.Vars["HCLOUD_TOKEN"], c.project = token, c.Cloud.Project(token)
	c.project.AddNetwork("net$prod", "10.0.0.0/8", "10.0.1.0/24")
	return c
}

// named reads "apps/v1 Deployment kube-system/a".
func named(text string) *object {
	words := strings.Fields(text)
	namespace, name := filepath.Split(words[2])
	return apiserver.Parse(`{apiVersion: %s, kind: %s, metadata: {namespace: %q, name: %q}}`, words[0], words[1], strings.TrimSuffix(namespace, "/"), name)
}

func (c *cluster) text(name string) string {
	c.T.Helper()
	encoded, _ := json.Marshal(c.Get(named(name)).Object)
	return string(encoded)
}

func (c *cluster) secret(name, key string) string {
	return string(testenv.As[corev1.Secret](c.T, c.Get(named("v1 Secret kube-system/"+name))).Data[key])
}

func (c *cluster) args(line string, more ...string) []string {
	return slices.Concat([]string{"addons"}, strings.Fields(line), more, []string{"--manifests-from", c.from})
}

func (c *cluster) install(line string, more ...string) testenv.Output {
	c.T.Helper()
	output := c.Apply(c.args("install "+line, more...)...)
	testenv.Lacks(c.T, output.Stdout+output.Stderr, token)
	return output
}

// refused fails the test unless the install names the causes, and writes nothing.
func (c *cluster) refused(args []string, causes ...string) {
	c.T.Helper()
	c.Proxy.Reset()
	c.install("", args...).Exits(1).Says(causes...)
	testenv.Equal(c.T, "writes", c.Proxy.Writes(), nil)
}

// release makes up a release from these files, and returns the arguments that install it.
func (c *cluster) release(addon, version string, files ...string) []string {
	var hashes []string
	for _, text := range files {
		hashes = append(hashes, fmt.Sprintf("%x", sha256.Sum256([]byte(text))))
		testenv.Must(c.T, os.WriteFile(filepath.Join(c.from, hashes[len(hashes)-1]), []byte(text), 0o600))
	}
	return []string{addon, "--set", addon + ".version=" + version, "--set", addon + ".sha256=" + strings.Join(hashes, ",")}
}

// theirs installs objects as kubectl apply would.
func (c *cluster) theirs(text string) {
	c.T.Helper()
	objects, err := apiserver.ParseAll(text)
	testenv.Must(c.T, err)
	for _, o := range objects {
		testenv.Must(c.T, client.IgnoreAlreadyExists(c.Client.Create(c.T.Context(), with(o, "metadata.labels.theirs", "a"), client.FieldOwner("kubectl-client-side-apply"))))
	}
}

func workload(kind, namespace, name, container, more string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: %s, name: %s}, spec: {selector: {matchLabels: {app: %[3]s}}, template: {metadata: {labels: {app: %[3]s}},
  spec: {containers: [{name: %[4]s, image: "localhost/%[4]s:v9", %[5]s}]}}}}
---
`, kind, namespace, name, container, more)
}

func binding(name, role string) string {
	return fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %q}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %s}}\n---\n", name, role)
}

const (
	ccm        = "apps/v1 Deployment kube-system/hcloud-cloud-controller-manager"
	csi        = "apps/v1 Deployment kube-system/hcloud-csi-controller"
	autoscaler = "apps/v1 Deployment kube-system/cluster-autoscaler"
	class      = "storage.k8s.io/v1 StorageClass hcloud-volumes"
	usesToken  = "env: [{name: HCLOUD_TOKEN, valueFrom: {secretKeyRef: {name: hcloud, key: token}}}]"
)

func ccmManifest(more string) string {
	return workload("Deployment", "kube-system", "hcloud-cloud-controller-manager", "hcloud-cloud-controller-manager", more)
}

func csiManifest(more string) string {
	return workload("Deployment", "kube-system", "hcloud-csi-controller", "hcloud-csi-driver", usesToken) +
		"{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: hcloud-volumes}, provisioner: csi.hetzner.cloud, " + more + "}\n---\n"
}

func (c *cluster) ccm(more ...string) []string {
	return append(c.release("hcloud-ccm", "v9.0.0", ccmManifest(usesToken+", args: [--cluster-cidr=10.244.0.0/16]")), more...)
}

func (c *cluster) csi(more ...string) []string {
	return append(c.release("hcloud-csi", "v9.0.0", csiManifest("volumeBindingMode: WaitForFirstConsumer")), more...)
}

// pools returns the arguments that install the autoscaler with these settings, in a cluster that shows signs of a cloud controller.
func (c *cluster) pools(settings string) []string {
	c.Ensure(with(testenv.Node("dedicated", "192.0.2.200"), "spec.providerID", "hrobot://1"))
	return c.poolsAlone(settings)
}

func (c *cluster) poolsAlone(settings string) []string {
	path := filepath.Join(c.from, "cluster.yaml")
	testenv.Must(c.T, os.WriteFile(path, []byte("name: prod\naddons:\n  cluster-autoscaler: {"+settings+"}"), 0o600))
	return []string{"cluster-autoscaler", "-f", path}
}

const small = "pools: [{name: small, serverType: cx23, location: nbg1, max: 5}]"
