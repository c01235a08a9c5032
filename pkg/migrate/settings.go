package migrate

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// settings resolves the references in provider specs, each once.
type settings struct {
	client *kube.Client
	mu     sync.Mutex
	read   map[string]resolved
}

type resolved struct {
	value string
	err   error
}

func newSettings(client *kube.Client) *settings {
	return &settings{client: client, read: map[string]resolved{}}
}

// resolve returns a setting's value and says where it is kept. A reference that leads nowhere
// is an error: the controller's silent fallback to its own token may mean another project.
func (s *settings) resolve(ctx context.Context, setting machine.Setting) (value, source string, err error) {
	kind, ref := "Secret", setting.Secret
	if ref == nil {
		kind, ref = "ConfigMap", setting.ConfigMap
	}
	if ref == nil {
		return setting.Value, "the object's own spec", nil
	}
	source = fmt.Sprintf("key %s of %s %s/%s", ref.Key, kind, ref.Namespace, ref.Name)
	s.mu.Lock()
	defer s.mu.Unlock()
	result, known := s.read[source]
	if !known {
		result.value, result.err = s.fetch(ctx, setting)
		if result.value = strings.TrimSpace(result.value); result.err == nil && result.value == "" {
			result.err = plan.Failf(reason.ReferenceMissing, "%s is missing or empty", source).Thenf("create it, then %s", plan.RunAgain)
		}
		s.read[source] = result
	}
	return result.value, source, result.err
}

func (s *settings) fetch(ctx context.Context, setting machine.Setting) (string, error) {
	if ref := setting.Secret; ref != nil {
		secret, err := s.client.Secrets().Find(ctx, ref.Namespace, ref.Name)
		if secret == nil {
			return "", err
		}
		return string(secret.Data[ref.Key]), nil
	}
	ref := setting.ConfigMap
	configMap, err := s.client.ConfigMaps().Find(ctx, ref.Namespace, ref.Name)
	if configMap == nil {
		return "", err
	}
	return configMap.Data[ref.Key], nil
}

func (s *settings) value(ctx context.Context, provider machine.Provider, key string) (string, error) {
	setting, err := provider.Setting(key)
	if err != nil {
		return "", err
	}
	value, _, err := s.resolve(ctx, setting)
	return value, err
}

// project is projectOf for planning, with a warning for a token reference that is ignored.
func (m *migration) project(ctx context.Context, object *kube.Object) (*hetzner.Project, error) {
	if setting, _ := machine.ProviderOf(object.Object).Setting("token"); setting.Ignored {
		m.plan.Warn("a token reference lacks its namespace, name or key, so it is ignored, as machine-controller does")
	}
	return m.projectOf(ctx, object)
}

// projectOf returns the Hetzner project that the object's token opens.
func (m *migration) projectOf(ctx context.Context, object *kube.Object) (*hetzner.Project, error) {
	setting, err := machine.ProviderOf(object.Object).Setting("token")
	if err != nil {
		return nil, err
	}
	secret, source, err := m.settings.resolve(ctx, setting)
	if err != nil {
		return nil, err
	}
	return m.cloud.Project(hetzner.Token{Secret: secret, Source: source})
}
