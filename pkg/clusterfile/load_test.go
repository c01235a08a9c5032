package clusterfile_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func load(text string) (*clusterfile.Cluster, error) {
	return clusterfile.Load("-", strings.NewReader(text))
}

// testdata/v1alpha1.yaml has every key of the first release. Later releases have to read it as it is.
func TestTheReleasedFormatIsReadWholeHoweverItIsSaved(t *testing.T) {
	clean := testenv.ReadFile(t, "testdata/v1alpha1.yaml")
	asJSON, err := yaml.YAMLToJSON([]byte(clean))
	testenv.Must(t, err)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean": clean, "JSON": string(asJSON), "UTF-16": wide,
		"Windows":         "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"empty documents": "---\n# note\n---\n" + clean + "---\n",
		"letter case":     strings.NewReplacer("podCIDR", "podcidr", "control-plane", "Control-Plane", "name: prod", "Name: PROD", "v1.34.3", "1.34.3").Replace(clean),
	} {
		file, err := load(text)
		testenv.Must(t, err)
		encoded, _ := json.Marshal(file)
		var got, want any
		testenv.Must(t, json.Unmarshal(encoded, &got))
		testenv.Must(t, json.Unmarshal(asJSON, &want))
		testenv.Equal(t, name, got, want)
	}
}

func TestTheExampleLoads(t *testing.T) {
	_, err := clusterfile.Load("../../docs/cluster.yaml", nil)
	testenv.Must(t, err)
}

func TestAllFaultsComeWithTheirPlace(t *testing.T) {
	_, err := load(`name: prod
kubernetesVersion: 1.34
network: {podCIDR: 10.96.0.0/16, cni: weave}
hosts:
- {addrs: a, roles: [control-plane]}
- {address: b, taints: [gpu]}
- {address: B, nodeIP: 10.0.0.300}
packages: {repository: "http://user:secret@mirror"}
`)
	testenv.Contains(t, fmt.Sprint(err), ":2: kubernetesVersion", "overlaps the pod range", "flannel", ":5: ", `hosts[0]: unknown key "addrs"; the nearest known key is "address"`, ":6: hosts[1].taints[0]", "hosts[1] has the same", "10.0.0.300", "no login")
	testenv.Lacks(t, fmt.Sprint(err), "secret")
}

func TestAnUnknownKeyGetsAHintThatFits(t *testing.T) {
	for text, hint := range map[string]string{
		"cni: none":                      "it belongs under network",
		"hosts: [{address: a, user: b}]": "it belongs under ssh",
		"networks: {}":                   `the nearest known key is "network"`,
		"ssh: {key: a}":                  "the known keys are identityFile, ",
	} {
		_, err := load("name: a\n" + text)
		testenv.Contains(t, fmt.Sprint(err), hint)
	}
}

func TestValuesArriveAsTyped(t *testing.T) {
	file, err := load(`name: a
addons:
  cluster-autoscaler:
    pools:
    - &base {name: small, serverType: cx23, location: nbg1, max: 3}
    - {name: big, serverType: cx53, max: 9, image: 161547269, labels: {y: a, on: b, 1.10: c}, <<: *base}
`)
	testenv.Must(t, err)
	big := file.Addons.Autoscaler.Pools[1]
	encoded, _ := json.Marshal(big)
	testenv.Contains(t, string(encoded), `"cx53"`, `"nbg1"`, `"max":9`, `"161547269"`, `{"1.10":"c","on":"b","y":"a"}`)
}

func TestRanges(t *testing.T) {
	for network, cause := range map[string]string{
		"podCIDR: 10.244.0.0/20": "<nil>",
		"podCIDR: '10.244.0.0/16, fd00:1::/56', serviceCIDR: '10.96.0.0/12,fd00:2::/112'": "<nil>",
		"podCIDR: 10.244.0.1/16":                            "host bits",
		"podCIDR: 10.244.0.0/25":                            "between /8 and /24",
		"serviceCIDR: 10.0.0.0/8":                           "between /12 and /28",
		"podCIDR: 'fd00:1::/56', serviceCIDR: 10.96.0.0/12": "same families",
	} {
		_, err := load("name: a\nnetwork: {" + network + "}")
		testenv.Contains(t, fmt.Sprint(err), cause)
	}
}

func TestAConfigOfHetznerK3sIsNamed(t *testing.T) {
	_, err := load("hetzner_token: secret\ncluster_name: a")
	testenv.Contains(t, fmt.Sprint(err), "hetzner-k3s")
	paths, _ := filepath.Glob(testenv.Data(t, "addons", "hetzner-k3s", "*.yaml"))
	testenv.Equal(t, "files", len(paths), 3)
	for _, path := range paths {
		_, err := clusterfile.Load(path, nil)
		testenv.Contains(t, fmt.Sprint(err), "is a config of hetzner-k3s")
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(testenv.ReadFile(f, "testdata/v1alpha1.yaml"))
	f.Add("name: &a a\nhosts: [{<<: {address: *a}, roles: worker}]\naddons: {hcloud-ccm: }")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := load(text)
		if err != nil {
			return
		}
		first, _ := json.Marshal(file)
		again, err := load(string(first))
		testenv.Must(t, err)
		second, _ := json.Marshal(again)
		testenv.Equal(t, "a file that is read twice", string(second), string(first))
	})
}
