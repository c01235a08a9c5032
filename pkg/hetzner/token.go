package hetzner

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// ErrNoToken is the cause when there is no token anywhere.
var ErrNoToken = errors.New("found no Hetzner token in the cluster, in HCLOUD_TOKEN or in the hcloud CLI's context")

// cliConfig is the part of the hcloud CLI's cli.toml that we need.
type cliConfig struct {
	ActiveContext string `toml:"active_context"`
	Preferences   cliPreferences
	Contexts      []struct {
		Name, Token string
		Preferences cliPreferences
	}
}

type cliPreferences struct{ Endpoint string }

// userToken finds the user's own token as the hcloud CLI does, and the endpoint of its context.
func userToken() (Token, error) {
	if secret := os.Getenv("HCLOUD_TOKEN"); strings.TrimSpace(secret) != "" {
		return Token{Secret: secret, Source: "HCLOUD_TOKEN"}, nil
	}
	var config cliConfig
	path := cliConfigPath()
	if _, err := toml.DecodeFile(path, &config); err != nil && !errors.Is(err, fs.ErrNotExist) {
		// The parser's own message may quote a token.
		if syntax, ok := errors.AsType[toml.ParseError](err); ok {
			err = fmt.Errorf("line %d is not valid TOML", syntax.Position.Line)
		}
		return Token{}, plan.Failf(reason.NoToken, "read %s: %w", path, err).Thenf("fix that file, or set HCLOUD_TOKEN")
	}
	name := cmp.Or(os.Getenv("HCLOUD_CONTEXT"), config.ActiveContext)
	for _, context := range config.Contexts {
		if context.Name == name && context.Token != "" {
			endpoint := cmp.Or(context.Preferences.Endpoint, config.Preferences.Endpoint)
			return Token{Secret: context.Token, Source: fmt.Sprintf("hcloud context %q", name), endpoint: endpoint}, nil
		}
	}
	return Token{}, plan.Failf(reason.NoToken, "%w", ErrNoToken).
		Thenf("set HCLOUD_TOKEN to the project's token, or run `hcloud context use NAME`")
}

func cliConfigPath() string {
	dir, _ := os.UserConfigDir()
	if runtime.GOOS != "windows" {
		home, _ := os.UserHomeDir()
		dir = filepath.Join(home, ".config") // On macOS too, and whatever XDG says.
	}
	return cmp.Or(os.Getenv("HCLOUD_CONFIG"), filepath.Join(dir, "hcloud", "cli.toml"))
}
