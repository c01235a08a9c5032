package settings

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authn "k8s.io/apiserver/pkg/apis/apiserver/v1"
	audit "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const (
	auditPolicyName    = "audit-policy.yaml"
	authenticationName = "authentication.yaml"
	// maxFilesSize is far above real use, and below what one answer of a host may have.
	maxFilesSize = 1 << 20
)

var plainName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]*$`)

// apiServerFiles are those that a cluster file names, by their name in kubeadm.FilesDir.
type apiServerFiles struct {
	texts   map[string]string
	issuers []Issuer
}

func readFiles(file *clusterfile.Cluster) (files apiServerFiles, _ error) {
	files.texts = map[string]string{}
	var problems plan.Problems
	if path := file.APIServer.AuditPolicy; path != "" {
		problems.Add(files.addAuditPolicy(file.Path(path)))
	}
	if path := file.APIServer.Authentication; path != "" {
		problems.Add(files.addAuthentication(file.Path(path), host.Software{Version: file.KubernetesVersion}))
	}
	for _, path := range file.Paths(file.APIServer.Files) {
		problems.Add(files.addText(path))
	}
	size := 0
	for _, text := range files.texts {
		size += len(text)
	}
	if size > maxFilesSize {
		problems.Add(plan.Failf(reason.TooLarge, "the API server's files have %d KiB, and may have %d", size>>10, maxFilesSize>>10).Thenf("check apiServer.files"))
	}
	return files, problems.Err()
}

func (f *apiServerFiles) addText(path string) error {
	name := filepath.Base(path)
	text, err := manifest.ReadText(path)
	switch {
	case err != nil:
		return err
	case !plainName.MatchString(name) || f.texts[name] != "":
		return plan.Failf(reason.InvalidSetting, "%s: its name is taken, or has more than letters, digits, dots and dashes", path).Thenf("rename it")
	case text == "" || strings.ContainsRune(text, 0):
		return plan.Failf(reason.InvalidSetting, "%s is empty, or no text", path).Thenf("check apiServer.files")
	}
	f.texts[name] = strings.ReplaceAll(text, "\r\n", "\n")
	return nil
}

func (f *apiServerFiles) addAuditPolicy(path string) (err error) {
	var policy audit.Policy
	f.texts[auditPolicyName], err = readConfig(path, &policy, "Policy", audit.SchemeGroupVersion.String())
	if err == nil && len(policy.Rules) == 0 {
		return plan.Failf(reason.InvalidSetting, "%s has no rules, and the API server needs one", path).Thenf("start with `rules: [{level: Metadata}]`")
	}
	return err
}

func (f *apiServerFiles) addAuthentication(path string, software host.Software) (err error) {
	versions := []string{"apiserver.config.k8s.io/v1beta1"}
	if software.AtLeast("1.34") {
		versions = append(versions, "apiserver.config.k8s.io/v1")
	}
	var config authn.AuthenticationConfiguration
	f.texts[authenticationName], err = readConfig(path, &config, "AuthenticationConfiguration", versions...)
	for _, jwt := range config.JWT {
		discovery := strings.TrimSuffix(jwt.Issuer.URL, "/") + "/.well-known/openid-configuration"
		f.issuers = append(f.issuers, Issuer{DiscoveryURL: *cmp.Or(jwt.Issuer.DiscoveryURL, &discovery), CA: jwt.Issuer.CertificateAuthority})
	}
	return cmp.Or(err, checkAnonymous(path, config.Anonymous))
}

// checkAnonymous refuses a config under which probes, load balancers or joins would get no answer.
func checkAnonymous(path string, anonymous *authn.AnonymousAuthConfig) error {
	if anonymous == nil || anonymous.Enabled && len(anonymous.Conditions) == 0 {
		return nil
	}
	needed := []string{"/livez", "/readyz", "/healthz", "/api/v1/namespaces/kube-public/configmaps/cluster-info"}
	lacks := func(path string) bool {
		return !slices.Contains(anonymous.Conditions, authn.AnonymousAuthCondition{Path: path})
	}
	if anonymous.Enabled && !slices.ContainsFunc(needed, lacks) {
		return nil
	}
	return plan.Failf(reason.InvalidSetting, "%s: health checks and joins need anonymous requests", path).
		Thenf("set anonymous.enabled to true, and list these paths under its conditions: %s", strings.Join(needed, ", "))
}

// readConfig fills the target from a file's one object, and returns that in a form which does not depend on how it was saved.
// So a new comment restarts no API server. The first of the versions is the default.
func readConfig(path string, target any, kind string, versions ...string) (string, error) {
	items, problems := manifest.Items([]string{path}, nil)
	if len(problems) > 0 {
		return "", problems
	}
	if len(items) != 1 {
		return "", plan.Failf(reason.InvalidFile, "%s holds %s", path, plan.Count(len(items), "object")).Thenf("give a file with one %s", kind)
	}
	header := metav1.TypeMeta{Kind: cmp.Or(items[0].Text("kind"), kind), APIVersion: strings.ToLower(cmp.Or(items[0].Text("apiVersion"), versions[0]))}
	if !strings.EqualFold(header.Kind, kind) || !slices.Contains(versions, header.APIVersion) {
		return "", plan.Failf(reason.InvalidFile, "%s is a %q of %q", path, header.Kind, header.APIVersion).
			Thenf("for this version of Kubernetes, give a %s of %s", kind, strings.Join(versions, " or "))
	}
	encoded, err := items[0].Canonical(target)
	if err != nil {
		return "", err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(encoded, &fields); err != nil {
		return "", err
	}
	fields["kind"] = manifest.MustJSON(kind)
	fields["apiVersion"] = manifest.MustJSON(header.APIVersion)
	text, err := yaml.Marshal(fields)
	return string(text), err
}
