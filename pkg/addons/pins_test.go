package addons

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

func TestAnInstalledAddonStaysOnAMinorWithNoPin(t *testing.T) {
	r := &run{kubernetes: version.MustParseGeneric("1.99"), records: map[string]*record{autoscalerName: {Version: "v1.36.1"}}}
	kept, err := r.job(autoscaler(), nil, nil).pin(clusterfile.Release{})
	if err != nil || kept.version != "v1.36.1" || !strings.Contains(strings.Join(r.plan.Warnings, ""), "stays at v1.36.1") {
		t.Errorf("got %v, %v and the warnings %q", kept, err, r.plan.Warnings)
	}
	if _, err := r.job(ccm(), nil, nil).pin(clusterfile.Release{}); err == nil {
		t.Error("a first install got a release that is not for its minor")
	}
}

func TestAnUpgradeNeedsAReleaseOfEachAddon(t *testing.T) {
	for _, c := range []struct {
		target  string
		csi     clusterfile.Release
		refused bool
	}{
		{"v1.36.2", clusterfile.Release{}, false},
		{"v1.99.0", clusterfile.Release{}, true},
		{"v1.99.0", clusterfile.Release{Version: "v2.22.1"}, false},
	} {
		file := &clusterfile.Cluster{KubernetesVersion: c.target, Addons: clusterfile.Addons{CSI: &clusterfile.CSI{Release: c.csi}}}
		r := &run{Request: Request{File: file}, kubernetes: version.MustParseGeneric("1.35"), records: map[string]*record{flannelName: {}}}
		if err := r.checkUpgrade(); (err != nil) != c.refused || c.refused && plan.ReasonOf(err) != "UnsupportedVersion" {
			t.Errorf("%s with %v: %v", c.target, c.csi, err)
		}
	}
}
