package host

import (
	"encoding/base64"
	"net/url"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
)

func TestAnyPasswordReachesContainerdAndTheProxyAsItIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.StringMatching(`[ -~ä€]{1,20}`).Draw(t, "password")
		egress := Egress{
			Proxy:      &clusterfile.Proxy{URL: "http://proxy:3128", LoginFromEnv: "LOGIN"},
			Registries: map[string]clusterfile.Registry{"docker.io": {Mirrors: []string{"https://mirror:5000/v2/hub"}, LoginFromEnv: "LOGIN"}},
			Logins:     map[string]string{"LOGIN": "user:" + password},
		}
		var config struct {
			Registry struct {
				Configs map[string]struct{ Auth struct{ Password string } }
			}
		}
		if _, err := toml.Decode(egress.loginTables(), &config); err != nil || config.Registry.Configs["mirror:5000"].Auth.Password != password {
			t.Fatalf("containerd reads %v from %s: %v", config, egress.loginTables(), err)
		}
		proxy, err := url.Parse(strings.Split(egress.proxyEnv(), "'")[1])
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := proxy.User.Password(); got != password {
			t.Fatalf("the proxy gets %q", got)
		}
		if !parseEgress([]byte(egress.stored())).Equal(egress) {
			t.Fatalf("the host's note reads back otherwise: %s", egress.stored())
		}
		public, _ := base64.StdEncoding.DecodeString(strings.Fields(egress.Vars(Egress{})["registries"])[1])
		if _, err := toml.Decode(string(public), new(map[string]any)); err != nil || strings.Contains(string(public), "user") {
			t.Fatalf("hosts.toml is %s: %v", public, err)
		}
	})
}
