package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Patience is how long to wait for Hetzner. A listing is not worth the minutes that a change is.
const Patience = 10 * time.Second

// What is shown in place of a setting's value.
const (
	inASecret = "<secret>"
	notRead   = "<unknown>"
)

// serverSpec has the settings of a provider spec that say which server is ordered.
type serverSpec struct {
	serverType, location, token machine.Setting
	// byDatacenter is set if location holds one of Hetzner's datacenters.
	byDatacenter bool
}

// newServerSpec knows the keys of Hetzner, and those that most other providers use.
func newServerSpec(provider machine.Provider) serverSpec {
	var spec serverSpec
	var key string
	spec.serverType, _ = firstSetting(provider, "serverType", "instanceType", "machineType", "vmSize", "flavor", "size")
	spec.location, key = firstSetting(provider, "location", "availabilityZone", "zone", "region", "datacenter")
	spec.token, _ = firstSetting(provider, "token")
	spec.byDatacenter = key == "datacenter" && provider.Name == machine.Hetzner
	return spec
}

// firstSetting returns the first of the keys that is set, without the rest of the object that it came from.
func firstSetting(provider machine.Provider, keys ...string) (machine.Setting, string) {
	for _, key := range keys {
		setting, err := provider.Setting(key)
		kept := machine.Setting{Value: setting.Value, Secret: setting.Secret, ConfigMap: setting.ConfigMap}
		if err == nil && (kept.Value != "" || isReference(kept)) {
			return kept, key
		}
	}
	return machine.Setting{}, ""
}

func isReference(setting machine.Setting) bool {
	return setting.Secret != nil || setting.ConfigMap != nil
}

// shop looks up settings and Hetzner's offers. It reads each reference and each project once.
type shop struct {
	client *kube.Client
	cloud  *hetzner.Cloud

	configMaps, secrets map[machine.KeyRef]string
	// failures has each failed read once.
	failures plan.Problems
	// silent is set once Hetzner has not answered, so that the wait is not repeated for each token.
	silent bool
	// unchecked says why some offers were not asked for.
	unchecked string
}

func newShop(client *kube.Client, cloud *hetzner.Cloud) *shop {
	return &shop{client: client, cloud: cloud, configMaps: map[machine.KeyRef]string{}, secrets: map[machine.KeyRef]string{}}
}

func (s *shop) fail(err error) {
	if !slices.ContainsFunc(s.failures, func(known error) bool { return known.Error() == err.Error() }) {
		s.failures.Add(err)
	}
}

// describe fills in the object's type and location.
func (s *shop) describe(ctx context.Context, o *object) {
	o.Type, o.Location = s.shown(ctx, o.spec.serverType), s.shown(ctx, o.spec.location)
	if !o.spec.byDatacenter {
		return
	}
	if location, err := machine.LocationOf(o.Location, nil); err == nil {
		o.Location = location
	}
}

// shown returns a setting's value for display, which rules out one that is kept in a Secret.
func (s *shop) shown(ctx context.Context, setting machine.Setting) string {
	ref := setting.ConfigMap
	switch {
	case setting.Secret != nil:
		return inASecret
	case ref == nil:
		return setting.Value
	}
	if _, known := s.configMaps[*ref]; !known {
		s.configMaps[*ref] = notRead
		configMap, err := s.client.ConfigMaps().Get(ctx, ref.Namespace, ref.Name)
		if err != nil {
			s.fail(err)
		} else {
			s.configMaps[*ref] = strings.TrimSpace(configMap.Data[ref.Key])
		}
	}
	return s.configMaps[*ref]
}

// offer asks Hetzner about an object that has been described. It returns nil if there is no answer.
func (s *shop) offer(ctx context.Context, o *object) *hetzner.Offer {
	if o.Provider != machine.Hetzner || o.Type == "" || o.Type == notRead || s.silent {
		return nil
	}
	if o.Type == inASecret {
		s.unchecked = cmp.Or(s.unchecked, "server types that are kept in a Secret were not checked")
		return nil
	}
	location := o.Location
	if location == inASecret || location == notRead || (o.spec.byDatacenter && !machine.IsName(location)) {
		location = "" // Then only a type that is off sale everywhere is found.
	}
	project, err := s.cloud.Project(s.token(ctx, o.spec.token))
	var offer hetzner.Offer
	if err == nil {
		offer, err = project.Offer(ctx, o.Type, location)
	}
	switch {
	case err == nil:
		return &offer
	case errors.Is(err, hetzner.ErrNoToken):
		s.unchecked = "server types were not checked for lack of a Hetzner token; set HCLOUD_TOKEN"
	default:
		s.fail(err)
		s.silent = errors.Is(err, context.DeadlineExceeded) || plan.ReasonOf(err) == reason.RateLimited
	}
	return nil
}

// token returns the object's own token. Where there is none, or the user may not read it, the empty token stands
// for the user's own, which will do because the list of server types is not the project's.
func (s *shop) token(ctx context.Context, setting machine.Setting) hetzner.Token {
	ref := setting.Secret
	switch {
	case ref == nil && s.shown(ctx, setting) == notRead:
		return hetzner.Token{}
	case ref == nil:
		return hetzner.Token{Secret: s.shown(ctx, setting), Source: "a provider spec"}
	}
	if _, known := s.secrets[*ref]; !known {
		s.secrets[*ref] = ""
		secret, err := s.client.Secrets().Find(ctx, ref.Namespace, ref.Name)
		if err != nil && !apierrors.IsForbidden(err) {
			s.fail(err)
		}
		if secret != nil {
			s.secrets[*ref] = string(secret.Data[ref.Key])
		}
	}
	return hetzner.Token{Secret: s.secrets[*ref], Source: fmt.Sprintf("key %s of Secret %s/%s", ref.Key, ref.Namespace, ref.Name)}
}
