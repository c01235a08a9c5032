package encryption_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/encryption"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func secretOf(name string) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%32s", name))
}

func provider(kind, name string) string {
	return fmt.Sprintf("{%s: {keys: [{name: %s, secret: %s}]}}", kind, name, secretOf(name))
}

const identity = "{identity: {}}"

func group(resources string, providers ...string) string {
	return fmt.Sprintf("- {resources: [%s], providers: [%s]}\n", resources, strings.Join(providers, ", "))
}

func file(groups ...string) string {
	return "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n" + strings.Join(groups, "")
}

func parse(t *testing.T, text string) encryption.Config {
	t.Helper()
	config, err := encryption.Parse([]byte(text))
	testenv.Must(t, err)
	return config
}

func rotationOf(t *testing.T, text string) encryption.Rotation {
	t.Helper()
	rotation, err := encryption.Copies{{Config: parse(t, text)}}.Rotation(time.Now())
	testenv.Must(t, err)
	return rotation
}

func TestTheStagesOfConfigsThatPeopleHave(t *testing.T) {
	for text, want := range map[string][]string{
		file(group("secrets", provider("secretbox", "a"), identity)): {
			"[{[secrets] [a NEW identity]}]", "[{[secrets] [NEW a identity]}]", "[{[secrets] [NEW identity]}]",
		},
		file(group("secrets, configmaps", provider("aescbc", "a"), provider("aesgcm", "b"))): {
			"[{[secrets configmaps] [a NEW b]}]", "[{[secrets configmaps] [NEW a b]}]", "[{[secrets configmaps] [NEW]}]",
		},
		file(group(`"*.batch"`, identity), group("secrets", provider("aesgcm", "a"))): {
			"[{[*.batch] [identity]} {[secrets] [a NEW]}]", "[{[*.batch] [identity]} {[secrets] [NEW a]}]", "[{[*.batch] [identity]} {[secrets] [NEW]}]",
		},
	} {
		rotation := rotationOf(t, text)
		var got []string
		for _, config := range rotation.Configs {
			testenv.Equal(t, "the config, read back", parse(t, config.Text()), config)
			got = append(got, strings.ReplaceAll(fmt.Sprint(config.Groups), rotation.NewKey().Name, "NEW"))
		}
		testenv.Equal(t, "the stages", got, want)
		testenv.Contains(t, text, fmt.Sprintf("{%s: {keys: [{name: a,", rotation.NewKey().Provider))
	}
}

func TestConfigsThatAreRefusedNeverShowAKey(t *testing.T) {
	key := provider("secretbox", "a")
	for text, want := range map[string]string{
		file(group("secrets", identity)):      reason.NotEncrypted,
		file(group("secrets", identity, key)): reason.UnsupportedEncryption,
		file(group(`"*.*"`, key)):             reason.UnsupportedEncryption,
		file(group("secrets")):                reason.UnsupportedEncryption,
		file(group("secrets", "{kms: {apiVersion: v2, name: vault, endpoint: 'unix:///kms.sock'}}", key)): reason.UnsupportedEncryption,
		file(group("secrets", provider("later", "a"))):                                                    reason.UnsupportedEncryption,
		secretOf("a") + ": 1": reason.UnsupportedEncryption,
	} {
		_, err := encryption.Parse([]byte(text))
		if err == nil {
			t.Fatalf("accepted:\n%s", text)
		}
		testenv.Equal(t, "the reason for "+text, plan.ReasonOf(err), want)
		testenv.Lacks(t, err.Error(), secretOf("a"))
	}
}

// Later releases have to finish a rotation that this one has begun.
func TestTheStageIsInTheFirstLineUnlessTheKeysHaveBeenEditedSince(t *testing.T) {
	keys := file(group("secrets", provider("secretbox", "a"), provider("secretbox", "b")))
	for comment, want := range map[string]encryption.Stage{
		"": "",
		"# kubectl-machines rotate-key: added b\n":    encryption.Added,
		"# kubectl-machines rotate-key: promoted a\n": encryption.Promoted,
		"# kubectl-machines rotate-key: finished b\n": "",
		"# kubectl-machines rotate-key: added gone\n": "",
	} {
		testenv.Equal(t, "the stage after "+comment, parse(t, comment+keys).Stage, want)
		testenv.Equal(t, "a rerun after "+comment, rotationOf(t, comment+keys).Resumed, want != "")
	}
}
