package addons

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const (
	upstreamURL     = "https://raw.githubusercontent.com"
	maxManifestSize = 16 << 20
	downloadTimeout = time.Minute
	downloadTries   = 3
)

// file is a manifest, by its path below upstreamURL and the hashes that it may have.
type file struct {
	path   string
	hashes []string
}

func hashOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// source finds manifests. Whatever it returns has the right hash.
type source struct {
	// from is a directory, a mirror's URL, or empty for upstream.
	from string
	// inDirectory has the files below from, by hash.
	inDirectory map[string]string
}

func (s *source) fetch(ctx context.Context, f file) ([]byte, error) {
	if s.from != "" && !strings.HasPrefix(s.from, "http://") && !strings.HasPrefix(s.from, "https://") {
		return s.find(f)
	}
	cache, cacheErr := os.UserCacheDir()
	cache = filepath.Join(cache, "kubectl-machines", "manifests")
	for _, hash := range f.hashes {
		if data, _ := os.ReadFile(filepath.Join(cache, filepath.Base(hash))); hashOf(data) == hash {
			return data, nil
		}
	}
	data, err := s.download(ctx, f)
	if err == nil && cacheErr == nil && os.MkdirAll(cache, 0o700) == nil {
		_ = os.WriteFile(filepath.Join(cache, hashOf(data)), data, 0o600) // A file that is cut short fails its hash.
	}
	return data, err
}

func (s *source) find(f file) ([]byte, error) {
	if s.inDirectory == nil {
		found := map[string]string{}
		err := filepath.WalkDir(s.from+string(filepath.Separator), func(path string, _ fs.DirEntry, err error) error {
			if info, _ := os.Stat(path); info != nil && info.Mode().IsRegular() && info.Size() <= maxManifestSize {
				data, _ := os.ReadFile(path) // A file that cannot be read is not the one.
				found[hashOf(data)] = path
			}
			return err
		})
		if err != nil {
			return nil, plan.Failf(reason.ManifestUnavailable, "read the directory %s: %w", s.from, err).Thenf("check --manifests-from")
		}
		s.inDirectory = found
	}
	for _, hash := range f.hashes {
		if data, _ := os.ReadFile(s.inDirectory[hash]); hashOf(data) == hash {
			return data, nil
		}
	}
	return nil, plan.Failf(reason.ManifestUnavailable, "no file in %s has the sha256 of %s, %s", s.from, f.path, strings.Join(f.hashes, " or ")).
		Thenf("fill it with `kubectl machines addons download`, and copy the files unchanged, line ends included")
}

func (s *source) download(ctx context.Context, f file) (data []byte, err error) {
	address, err := url.Parse(strings.TrimSuffix(cmp.Or(s.from, upstreamURL), "/") + "/" + f.path)
	if err != nil {
		return nil, plan.Failf(reason.Usage, "--manifests-from is not a URL").Thenf("give a directory, or an address that starts with https://")
	}
	for try := 1; ; try++ {
		var again bool
		data, again, err = get(ctx, address)
		if !again || try == downloadTries || kube.Sleep(ctx, time.Duration(try)*500*time.Millisecond) != nil {
			break
		}
	}
	if err != nil {
		return nil, plan.Failf(reason.ManifestUnavailable, "download %s: %w", address.Redacted(), err).Thenf("check the connection, or give --manifests-from")
	}
	if !slices.Contains(f.hashes, hashOf(data)) {
		return nil, plan.Failf(reason.WrongHash, "%s has the sha256 %s, not %s", address.Redacted(), hashOf(data), strings.Join(f.hashes, " or ")).
			Thenf("do not use that source until you know why it differs")
	}
	return data, nil
}

// get also reports whether a failure may pass.
func get(ctx context.Context, address *url.URL) (data []byte, again bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, false, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, true, errors.Unwrap(err)
	}
	defer func() { _ = response.Body.Close() }()
	if status := response.StatusCode; status != http.StatusOK {
		return nil, status == http.StatusTooManyRequests || status >= http.StatusInternalServerError, errors.New(response.Status)
	}
	switch data, err = io.ReadAll(io.LimitReader(response.Body, maxManifestSize+1)); {
	case err != nil:
		return nil, true, fmt.Errorf("it was cut short: %w", err)
	case len(data) > maxManifestSize:
		return nil, false, fmt.Errorf("it has more than %d MiB", maxManifestSize>>20)
	default:
		return data, false, nil
	}
}

// CheckPins downloads every pinned manifest, past the cache, and calls matches for each that has its hash.
func CheckPins(ctx context.Context, mirror string, matches func(path string)) error {
	var problems plan.Problems
	for _, pin := range pins() {
		for n := range pin.hashes {
			_, err := (&source{from: mirror}).download(ctx, pin.file(n))
			problems.Add(err)
			if err == nil {
				matches(pin.file(n).path)
			}
		}
	}
	return problems.Err()
}
