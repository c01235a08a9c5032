package etcd

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// Entry is a key of etcd, and the start of its value.
type Entry struct {
	Key string
	// Revision is that of its last change. The API calls it resourceVersion.
	Revision string
	// Head is at most 300 bytes.
	Head string
}

// Scan returns the entries under a directory whose values start with the prefix. It needs a quorum.
// It reads a page at a time, since etcd holds a whole answer in memory.
func Scan(ctx context.Context, controlPlane host.Handle, dir, valuePrefix string) (entries []Entry, err error) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	// The end of a range is not part of it, and 0 is the character after the slash.
	vars := script.Vars{"from": encode(dir + "/"), "to": encode(dir + "0")}
	for {
		text, err := controlPlane.Run(ctx, script.New("read "+dir+" in etcd", "scan_page", vars, Library))
		if err != nil {
			return nil, err
		}
		output := script.Parse(text)
		var last Entry
		for _, line := range output["entry"] {
			if last, err = parseEntry(line); err != nil {
				return nil, fmt.Errorf("read %s in etcd: %w", dir, err)
			}
			if strings.HasPrefix(last.Head, valuePrefix) {
				entries = append(entries, last)
			}
		}
		if output.Text("more") == "" {
			return entries, nil
		}
		vars["from"] = encode(last.Key + "\x00")
	}
}

// parseEntry reads KEY REVISION HEAD.
func parseEntry(line string) (Entry, error) {
	encodedKey, rest, _ := strings.Cut(line, " ")
	revision, encodedHead, _ := strings.Cut(rest, " ")
	key, err := base64.StdEncoding.DecodeString(encodedKey)
	if err != nil {
		return Entry{}, err
	}
	head, err := base64.StdEncoding.DecodeString(encodedHead)
	return Entry{Key: string(key), Revision: revision, Head: string(head)}, err
}
