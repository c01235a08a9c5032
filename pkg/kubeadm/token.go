package kubeadm

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrap "k8s.io/cluster-bootstrap/token/api"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Token lets a kubelet join.
type Token struct {
	ID      string
	Expires time.Time

	secret, description string
}

// NewToken returns a token that no cluster knows yet.
func NewToken(lifetime time.Duration, description string) *Token {
	random := strings.ToLower(rand.Text())
	return &Token{ID: random[:6], secret: random[6:22], Expires: time.Now().Add(lifetime), description: description}
}

// TokenIn reads a token's Secret. It returns nil for nil.
func TokenIn(secret *corev1.Secret) *Token {
	if secret == nil {
		return nil
	}
	expires, _ := time.Parse(time.RFC3339, string(secret.Data[bootstrap.BootstrapTokenExpirationKey])) // If broken, it has expired.
	return &Token{
		ID: string(secret.Data[bootstrap.BootstrapTokenIDKey]), secret: string(secret.Data[bootstrap.BootstrapTokenSecretKey]),
		Expires: expires, description: string(secret.Data[bootstrap.BootstrapTokenDescriptionKey]),
	}
}

func (t *Token) String() string { return t.ID + "." + t.secret }

// Secret is the object that makes the token valid.
func (t *Token) Secret() *corev1.Secret {
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: bootstrap.BootstrapTokenSecretPrefix + t.ID},
		Type:       bootstrap.SecretTypeBootstrapToken,
		Data: map[string][]byte{
			bootstrap.BootstrapTokenIDKey:               []byte(t.ID),
			bootstrap.BootstrapTokenSecretKey:           []byte(t.secret),
			bootstrap.BootstrapTokenDescriptionKey:      []byte(t.description),
			bootstrap.BootstrapTokenExpirationKey:       []byte(t.Expires.UTC().Format(time.RFC3339)),
			bootstrap.BootstrapTokenUsageAuthentication: []byte("true"),
			bootstrap.BootstrapTokenUsageSigningKey:     []byte("true"),
			bootstrap.BootstrapTokenExtraGroupsKey:      []byte("system:bootstrappers:kubeadm:default-node-token"),
		},
	}
}

// AwaitSigned waits until a join can use the token. kubeadm would wait too, but asks only every five seconds.
func (t *Token) AwaitSigned(ctx context.Context, client *kube.Client) error {
	err := kube.Await(ctx, func(ctx context.Context) (bool, error) {
		info, err := client.ConfigMaps().Get(ctx, metav1.NamespacePublic, bootstrap.ConfigMapClusterInfo)
		return err == nil && info.Data[bootstrap.JWSSignatureKeyPrefix+t.ID] != "", kube.UnlessPassing(err)
	})
	if err != nil {
		return plan.Failf(reason.TokenNotSigned, "wait until the join token is signed: %w", err).Thenf("check that kube-controller-manager runs, then %s", plan.RunAgain)
	}
	return nil
}

// JoinLabel has the machine ID of the host that a token is for.
const JoinLabel = "kubectl-machines.dev/join"
