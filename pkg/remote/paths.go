package remote

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/homedir"
)

// expandTokens replaces the % tokens of ssh_config(5).
func (h *hop) expandTokens(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	localHost, _ := os.Hostname()
	shortHost, _, _ := strings.Cut(localHost, ".")
	return strings.NewReplacer(
		"%%", "%",
		"%C", fmt.Sprintf("%x", sha1.Sum([]byte(localHost+h.host+h.port+h.user))),
		"%d", homedir.Expand("~"),
		"%h", h.host,
		"%i", account().Uid,
		"%j", h.value("proxyjump"),
		"%k", cmp.Or(h.value("hostkeyalias"), h.alias),
		"%L", shortHost,
		"%l", localHost,
		"%n", h.alias,
		"%p", h.port,
		"%r", h.user,
		"%u", account().Username,
	).Replace(text)
}

var environmentVariable = regexp.MustCompile(`\$\{\w+\}`)

// expandPath replaces the tokens, the ${VARIABLES} and the ~ in a path from ssh_config.
// ssh ignores HOME. If that has been changed, a file in it comes first, and then the one that ssh would use.
func (h *hop) expandPath(path string) string {
	path = environmentVariable.ReplaceAllStringFunc(h.expandTokens(path), os.ExpandEnv)
	expanded := homedir.Expand(path)
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome && homeIsMoved() && !exists(expanded) {
		return filepath.Join(account().HomeDir, rest)
	}
	return expanded
}

// paths returns the files of a setting that may be given several times.
func (h *hop) paths(keyword string) []string {
	var paths []string
	for _, path := range h.settings[keyword] {
		if path != "none" {
			paths = append(paths, h.expandPath(path))
		}
	}
	return paths
}

// userKnownHosts returns the user's own known_hosts files. New keys go into the first.
func (d *Dialer) userKnownHosts(h *hop) []string {
	if d.KnownHosts != "" {
		return []string{homedir.Expand(d.KnownHosts)}
	}
	files := splitFileNames(h.value("userknownhostsfile"))
	isDefault := slices.Contains(files, filepath.Join(account().HomeDir, ".ssh", "known_hosts2"))
	if h.args == nil || isDefault && homeIsMoved() {
		return append(splitFileNames("~/.ssh/known_hosts ~/.ssh/known_hosts2"), files...)
	}
	return files
}

// globalKnownHosts returns the system's known_hosts files.
func (d *Dialer) globalKnownHosts(h *hop) []string {
	if d.KnownHosts != "" {
		return nil
	}
	return splitFileNames(h.value("globalknownhostsfile"))
}

// splitFileNames splits a list that ssh has printed with nothing but spaces between the names,
// which may hold spaces too. A word continues the name before it, unless it can start a path.
func splitFileNames(list string) []string {
	var names []string
	for word := range strings.FieldsSeq(list) {
		word = strings.Replace(word, "__PROGRAMDATA__", os.Getenv("ProgramData"), 1)
		startsPath := filepath.IsAbs(word) || strings.HasPrefix(word, "/") || strings.HasPrefix(word, "~")
		if len(names) == 0 || startsPath || exists(word) {
			names = append(names, homedir.Expand(word))
		} else {
			names[len(names)-1] += " " + word
		}
	}
	return names
}

// homeIsMoved reports whether HOME differs from the account's home directory.
func homeIsMoved() bool { return homedir.Expand("~") != account().HomeDir }

func account() *user.User {
	current, _ := user.Current()
	return cmp.Or(current, &user.User{})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
