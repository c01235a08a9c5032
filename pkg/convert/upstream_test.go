package convert_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

func glob(t *testing.T, path ...string) []string {
	t.Helper()
	files, _ := filepath.Glob(testenv.Data(t, path...))
	if len(files) == 0 {
		t.Fatalf("no file matches %v", path)
	}
	return files
}

// withoutNoise drops what upstream's Go structs add when they are printed.
func withoutNoise(object *apiserver.Object) *apiserver.Object {
	for _, meta := range []string{"metadata", "spec.metadata", "spec.template.metadata", "spec.template.spec.metadata"} {
		if apiserver.Field(object, meta+".creationTimestamp") == nil {
			apiserver.Without(object, meta+".creationTimestamp")
		}
		if fields, _ := apiserver.Field(object, meta).(map[string]any); len(fields) == 0 {
			apiserver.Without(object, meta)
		}
	}
	return apiserver.Without(object, "status")
}

func TestUpstreamVectors(t *testing.T) {
	for _, path := range glob(t, "migrate", "conversion", "*", "*.in.yaml") {
		got := parse(t, convert(t, testenv.ReadFile(t, path), "--only", "legacy,provider-spec").Exits(0).Stdout)[0]
		want := parse(t, "kind: Machine\n---\n"+testenv.ReadFile(t, strings.Replace(path, ".in.", ".want.", 1)))[1]
		if want.GetKind() == "" {
			// Upstream prints no type for these, and loses the roles that we keep.
			want.SetAPIVersion("cluster.k8s.io/v1alpha1")
			want.SetKind("Machine")
			want.SetAnnotations(map[string]string{"kubectl-machines.dev/legacy-fields": `{"roles":["Node"]}`})
		}
		testenv.Equal(t, path, withoutNoise(got), withoutNoise(want))
	}
}

func TestUpstreamExamples(t *testing.T) {
	for _, path := range glob(t, "migrate", "examples", "*.yaml") {
		text := testenv.ReadFile(t, path)
		// A placeholder stands where a datacenter's name would.
		text = strings.ReplaceAll(text, "<< HETZNER_DATACENTER >>", "nbg1-dc3")
		once := convert(t, text).Exits(0).Stdout
		testenv.Lacks(t, once, "providerConfig:", "machine.k8s.io", "-dc")
		testenv.Equal(t, path+": objects", len(parse(t, once)), len(parse(t, text)))
		testenv.Equal(t, path+": converted twice", convert(t, once).Exits(0).Stdout, once)
	}
}
