package settings_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/settings"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

const policy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: Metadata\n"

// read loads a cluster file with those lines, beside one other file called f.yaml.
func read(t *testing.T, lines, beside string) (settings.Wanted, error) {
	t.Helper()
	path := testenv.WriteFile(t, "cluster.yaml", "name: a\nkubernetesVersion: v1.33.4\nhosts: [{address: a, roles: [control-plane]}]\n"+lines)
	testenv.Must(t, os.WriteFile(filepath.Join(filepath.Dir(path), "f.yaml"), []byte(beside), 0o600))
	file, err := clusterfile.Load(path, nil)
	if err != nil {
		return settings.Wanted{}, err
	}
	return settings.Read(file)
}

func TestHowAFileIsSavedRestartsNothing(t *testing.T) {
	clean, err := read(t, "apiServer: {auditPolicy: f.yaml}", policy)
	testenv.Must(t, err)
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(policy, "\n", "\r\n"),
		"---\n# Who did what.\n" + policy + "---\n",
		`{"kind": "policy", "Rules": [{"level": "Metadata"}]}`,
	} {
		saved, err := read(t, "apiServer: {auditPolicy: f.yaml}", text)
		testenv.Must(t, err)
		testenv.Equal(t, "the files for "+text, saved.Files, clean.Files)
	}
}

func TestWhatWouldBreakTheClusterIsRefused(t *testing.T) {
	const authentication = "apiServer: {authentication: f.yaml}"
	for _, c := range []struct{ lines, beside, cause string }{
		{"apiServer: {args: {authorization-mode: RBAC}}", "", "Node and RBAC"},
		{"apiServer: {args: {--Anonymous-Auth: false}}", "", "need anonymous requests"},
		{"apiServer: {args: {v: 1, --v: 2}}", "", "given twice"},
		{"etcd: {args: {name: a}}", "", "for each host"},
		{"scheduler: {args: {v: $(HOME)}}", "", "start of a variable"},
		{"kubelet: {config: {maxPod: 1}}", "", "maxPods"},
		{"kubelet: {config: {cgroupDriver: cgroupfs}}", "", "rely on its value"},
		{"proxy: {url: 'http://user:word@proxy'}", "", "proxy.url"},
		{"balancer: node-local\nendpoint: api.example.com", "", "its own endpoint"},
		{"apiServer: {auditPolicy: missing.yaml}", "", "missing.yaml"},
		{"apiServer: {auditPolicy: f.yaml}", "kind: Policy\nrules: []", "no rules"},
		{"apiServer: {auditPolicy: f.yaml}", "kind: Policy\nrules: [{levl: None}]", "levl"},
		{authentication, policy, "AuthenticationConfiguration"},
		{authentication, "apiVersion: apiserver.config.k8s.io/v1", "v1beta1"},
		{authentication, "anonymous: {enabled: false}", "need anonymous requests"},
		{"registries: {docker.io: {ca: f.yaml}}", policy, "f.yaml"},
	} {
		_, err := read(t, c.lines, c.beside)
		testenv.Contains(t, fmt.Sprint(err, plan.NextOf(plan.Problems{err, os.ErrInvalid})), c.cause)
		testenv.Lacks(t, fmt.Sprint(err), "word@")
	}
}

func TestAListKeepsWhatKubeadmNeedsInIt(t *testing.T) {
	wanted, err := read(t, "apiServer: {args: {enable-admission-plugins: AlwaysPullImages}}\ncontrollerManager: {args: {controllers: '*,-tokencleaner'}}", "")
	testenv.Must(t, err)
	testenv.Equal(t, "the flags", wanted.ControlPlane.Args, map[kubeadm.Component]clusterfile.Args{
		kubeadm.APIServer:         {"enable-admission-plugins": "AlwaysPullImages,NodeRestriction"},
		kubeadm.ControllerManager: {"controllers": "*,-tokencleaner,bootstrapsigner"},
	})
}

func TestALoginComesFromTheEnvironmentOrElseFromAHost(t *testing.T) {
	egress := host.Egress{Proxy: &clusterfile.Proxy{URL: "http://proxy", LoginFromEnv: "A_LOGIN"}}
	onHost, err := settings.Logins{"A_LOGIN": "user:old"}.Into(egress)
	testenv.Must(t, err)
	for variable, want := range map[string]string{"": "user:old", "user:new\r\n": "user:new"} {
		t.Setenv("A_LOGIN", variable)
		logins, err := settings.LoginsFromEnv(egress)
		testenv.Must(t, err)
		whole, err := logins.Into(egress, host.Egress{}, onHost)
		testenv.Must(t, err)
		testenv.Equal(t, "the login", whole.Logins["A_LOGIN"], want)
		changes, err := settings.Host{Egress: whole}.Changes(host.Facts{Egress: onHost})
		testenv.Must(t, err)
		for _, change := range changes {
			testenv.Equal(t, "the plan", change.Differences, []settings.Difference{{Key: "A_LOGIN", From: "the host's login", To: "a new login"}})
		}
		testenv.Equal(t, "containerd restarts", len(changes) > 0, variable != "")
	}
	_, err = settings.Logins{}.Into(egress)
	testenv.Contains(t, fmt.Sprint(err), "A_LOGIN is not set")
	t.Setenv("A_LOGIN", "only-a-secret")
	_, err = settings.LoginsFromEnv(egress)
	testenv.Contains(t, fmt.Sprint(err), "USER:PASSWORD")
	testenv.Lacks(t, fmt.Sprint(err), "only-a-secret")
}

func TestAnImportStatesOnlyWhatRestartsNothing(t *testing.T) {
	live := settings.Live{KubeletConfig: "{kind: KubeletConfiguration, cgroupDriver: systemd, syncFrequency: 0s, memorySwap: {}, maxPods: 200}"}
	live.Cluster.Config.Text = `{imageRepository: mirror.example.com, networking: {dnsDomain: cluster.local}, dns: {}, apiServer: {extraArgs: [
  {name: event-ttl, value: 2h}, {name: enable-admission-plugins, value: AlwaysPullImages}, {name: v, value: "2"}]}}`
	for _, verbosity := range []string{"--v=2", "--v=4"} {
		pod := settings.PodWith("--secure-port=6443", "--authorization-mode=Node,RBAC", "--event-ttl=2h", "--enable-admission-plugins=AlwaysPullImages",
			"--profiling=false", "--token-auth-file=/etc/tokens", verbosity)
		pod.Labels = map[string]string{"component": "kube-apiserver"}
		live.Pods = append(live.Pods, &pod)
	}
	file := &clusterfile.Cluster{}
	notes := live.Express(file)
	testenv.Equal(t, "the flags", file.APIServer.Args, clusterfile.Args{"event-ttl": "2h", "profiling": "false"})
	testenv.Equal(t, "the number of notes in "+fmt.Sprint(notes), len(notes), 5)
	testenv.Contains(t, fmt.Sprint(notes), "enable-admission-plugins is not in the file", "token-auth-file was set by hand", "args.v is repeated, or differs",
		"imageRepository is not in the file", "with maxPods,")
}
