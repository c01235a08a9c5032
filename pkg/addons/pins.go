package addons

import (
	"context"
	"encoding/json"
	"math"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// pin is the release of an add-on for a range of Kubernetes minors.
type pin struct {
	addon, version string
	from, to       uint
	// hashes has the sha256 of each of the add-on's files.
	hashes []string
}

// upstream returns an add-on's repository, and its manifests there.
func upstream(addon string) (repository string, files []string) {
	switch addon {
	case ccmName:
		return "hetznercloud/hcloud-cloud-controller-manager", []string{"deploy/ccm.yaml", "deploy/ccm-networks.yaml"}
	case csiName:
		return "hetznercloud/csi-driver", []string{"deploy/kubernetes/hcloud-csi.yml"}
	case upgraderName:
		return "rancher/system-upgrade-controller", []string{
			"pkg/crds/yaml/generated/upgrade.cattle.io_plans.yaml", "manifests/system-upgrade-controller.yaml", "manifests/clusterrole.yaml", "manifests/clusterrolebinding.yaml",
		}
	case flannelName:
		return "flannel-io/flannel", []string{"Documentation/kube-flannel.yml"}
	case calicoName:
		return "projectcalico/calico", []string{"manifests/calico-vxlan.yaml", "manifests/calico.yaml"}
	default:
		return "", nil
	}
}

// pins is the one table of versions. `make check-pins` compares it with upstream.
func pins() []pin {
	const open = math.MaxUint // Upstream publishes no range.
	return []pin{
		{ccmName, "v1.35.0", 33, 36, []string{"089d342fef389c2b4c301a30da069a803588fb286c6850fcf3d592ed45d414d3", "a3da779c3acae86dfe7e9bdfbad776193b1c0d48276cf1d7ba02ba1fcf2743e5"}},
		{ccmName, "v1.30.1", 32, 32, []string{"30e115957b27b9d81d34c437a3d8ba3ffb3e5be1c497478ae719ee994507bee8", "da504f76c62bf0b1284c1b247dc0560f5fd5042fa49e21463664be14bfdaae7c"}},
		{csiName, "v2.22.1", 33, 36, []string{"3fb3cd7b2a724ececab1e93cdb1c69be91f3d86f6460dfa0a1d12f68557583ee"}},
		{csiName, "v2.20.2", 32, 32, []string{"97287dc0ad3982ed961a26a01e6a43b603546ed67a0ecf091525245973922c34"}},
		{upgraderName, "v0.20.1", 29, open, []string{
			"68a2e6b786dc3a3d47f0ac557b06833d2f773d801f482f43d37c7e819309c656", "8f00232d7ecc323d861fc7ec4c38b1796aec939431ca6ee3cd85452dd0aefaef",
			"793f4168c25d013754a977fb8b140a4414228ece74cf61ad86f0e3ca3b667a75", "74ab21e59a7619487cd03fcdc8f6d9bf19fc8742a9d268485d04cd5b1a185667",
		}},
		{flannelName, "v0.28.9", 29, open, []string{"e875824be2f552b45711dbda91af81b17eb961d00025d914d9fef18fad8f09c0"}},
		// Its CRDs use the CEL function isCIDR.
		{calicoName, "v3.32.1", 31, open, []string{"c2ab4f9a4ecde01d66e6f040d6745cd7f174d5ded573164c809ffb9f40a9d566", "a1df919d9721cf667accdc3e72848911b0cb25cfab7d2478ad0c996302c95744"}},
		{autoscalerName, "v1.36.1", 36, 36, nil},
		{autoscalerName, "v1.35.2", 35, 35, nil},
		{autoscalerName, "v1.34.5", 34, 34, nil},
		{autoscalerName, "v1.33.6", 33, 33, nil},
		{autoscalerName, "v1.32.7", 32, 32, nil},
		{autoscalerName, "v1.31.5", 31, 31, nil},
		{autoscalerName, "v1.30.7", 30, 30, nil},
		{autoscalerName, "v1.29.5", 29, 29, nil},
	}
}

// pinFor returns the user's release, or else the one for the cluster's minor.
func pinFor(addon string, kubernetes *version.Version, chosen clusterfile.Release) (pin, error) {
	own := pin{addon: addon, version: "v" + strings.TrimPrefix(strings.ToLower(chosen.Version), "v")}
	for _, known := range pins() {
		if known.addon == addon && (known.version == own.version || (chosen.Version == "" && known.from <= kubernetes.Minor() && kubernetes.Minor() <= known.to)) {
			own = known
		}
	}
	if len(chosen.SHA256) > 0 {
		own.hashes = strings.Fields(strings.ToLower(strings.ReplaceAll(strings.Join(chosen.SHA256, " "), ",", " ")))
	}
	_, files := upstream(addon)
	_, err := version.ParseSemantic(own.version)
	switch {
	case err != nil && chosen.Version == "":
		return own, plan.Failf(reason.UnsupportedVersion, "no release of %s is pinned for Kubernetes %d.%d", addon, kubernetes.Major(), kubernetes.Minor()).
			Thenf("update the plugin, or name a release with --set %s.version=TAG and its sha256", addon)
	case err != nil:
		return own, plan.Failf(reason.InvalidSetting, "%s.version %q is not a tag such as v1.2.3", addon, chosen.Version).Thenf("give the tag of one of upstream's releases")
	case len(files) > 0 && len(own.hashes) == 0:
		return own, plan.Failf(reason.InvalidSetting, "%s %s is not pinned, so it needs the hash of %s", addon, own.version, strings.Join(files, " or ")).
			Thenf("add --set %s.sha256=HASH, with commas between several", addon)
	default:
		return own, nil
	}
}

// pin is pinFor, except that an installed add-on stays at its release on a minor that has no pin.
// The rest of an install, such as the renewal of the pools' join token, then goes on working.
func (j *job) pin(chosen clusterfile.Release) (pin, error) {
	wanted, err := pinFor(j.name, j.kubernetes, chosen)
	if err == nil || j.old == nil || plan.ReasonOf(err) != reason.UnsupportedVersion {
		return wanted, err
	}
	installed, unknown := pinFor(j.name, j.kubernetes, clusterfile.Release{Version: j.old.Version})
	if unknown != nil {
		return wanted, err
	}
	j.warn("%v, so it stays at %s", err, installed.version)
	return installed, nil
}

// CheckUpgrade returns an error unless each add-on of the cluster and of the file has a release for the file's Kubernetes version.
func CheckUpgrade(ctx context.Context, client *kube.Client, file *clusterfile.Cluster) error {
	r, err := newRun(ctx, client, Request{File: file})
	if err != nil {
		return err
	}
	return r.checkUpgrade()
}

func (r *run) checkUpgrade() error {
	target, inFile := version.MustParseGeneric(r.File.KubernetesVersion), settingsIn(r.File)
	if target.Minor() == r.kubernetes.Minor() {
		return nil
	}
	var problems plan.Problems
	for _, a := range catalog() {
		if inFile[a.name] == nil && r.records[a.name] == nil {
			continue
		}
		j := r.job(a, inFile[a.name], nil)
		settings, err := j.record.settings(a.name)
		if err != nil {
			return err
		}
		_, err = pinFor(a.name, target, releaseIn(settings, a.name))
		if err != nil && plan.ReasonOf(err) == reason.UnsupportedVersion {
			problems.Add(plan.Failf(reason.UnsupportedVersion, "%w", err).
				Thenf("update the plugin, or set addons.%s.version in the file to a release that works with that minor", a.name))
		}
	}
	return problems.Err()
}

// releaseIn returns the release that an add-on's settings name, if any.
func releaseIn(settings clusterfile.Addons, addon string) clusterfile.Release {
	var releases map[string]clusterfile.Release
	encoded := manifest.MustJSON(settings)
	_ = json.Unmarshal(encoded, &releases)
	return releases[addon]
}

// file returns the nth of the release's manifests. A user may give the hash of just the variant that is used.
func (p pin) file(n int) file {
	repository, files := upstream(p.addon)
	f := file{path: repository + "/" + p.version + "/" + files[n], hashes: p.hashes}
	if len(p.hashes) == len(files) {
		f.hashes = p.hashes[n : n+1]
	}
	return f
}
