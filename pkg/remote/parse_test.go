package remote

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMatchesAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab*?]{0,6}`).Draw(t, "pattern")
		text := rapid.StringMatching(`[ab]{0,6}`).Draw(t, "text")
		expression := "^" + strings.NewReplacer("*", ".*", "?", ".").Replace(pattern) + "$"
		if got := matches(pattern, text); got != regexp.MustCompile(expression).MatchString(text) {
			t.Fatalf("matches = %v", got)
		}
	})
}

func TestAFramePassesItsContentHoweverItIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nearMarkers := rapid.StringMatching(`(M|MAR|MARKx|x|\n){0,8}`)
		content := nearMarkers.Draw(t, "content")
		stream := nearMarkers.Draw(t, "before") + "MARK\n" + content + "MARK\n" + nearMarkers.Draw(t, "after")
		var got bytes.Buffer
		f := newFrame("MARK", &got, nil)
		for piece := range slices.Chunk([]byte(stream), rapid.IntRange(1, 9).Draw(t, "size")) {
			_, _ = f.Write(piece)
		}
		if f.finish() != afterFrame || got.String() != content {
			t.Fatalf("got %q", got.String())
		}
	})
}

// FuzzKnownHosts checks that no other line can hide a host's key.
func FuzzKnownHosts(f *testing.F) {
	const line = "box ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
	for _, seed := range []string{"", "@revoked", "@cert-authority *", "|1|", "|1|a|b c d", "[a,b]:22 x y", "* ssh-rsa AAAA"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, other string) {
		var before, after knownKeys
		before.add("file", other, "box")
		after.add("file", other+"\n"+line, "box")
		if len(after.own) != len(before.own)+1 {
			t.Errorf("%d keys, and %d with one more line", len(before.own), len(after.own))
		}
	})
}

// FuzzDestination checks that no address becomes an option of ssh, or code in a ProxyCommand.
func FuzzDestination(f *testing.F) {
	for _, seed := range []string{"box", "ann@[::1]:22", "ssh://a@b:1/", "[-oX]", `CORP\ann@box`, "a@$(id)", "a`id`@b", "$HOME@b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		to, err := Target{Address: address}.destination()
		isOption := strings.HasPrefix(to.host, "-") || strings.HasPrefix(to.login, "-")
		if err == nil && (isOption || strings.ContainsAny(to.login+to.host, "`'\";&|<>(){}\n")) {
			t.Errorf("%q gives %+v", address, to)
		}
	})
}
