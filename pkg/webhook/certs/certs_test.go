package certs

import (
	"bytes"
	"testing"
	"time"
)

func TestARenewalIsTrustedBeforeItIsServed(t *testing.T) {
	advance := func(s Store, now time.Time, trusted bool) Store {
		t.Helper()
		advanced, err := s.Advance(now, trusted)
		if err != nil {
			t.Fatal(err)
		}
		return advanced
	}
	now := time.Now()
	later := now.Add(lifetime - renewBefore + time.Hour)
	first := advance(nil, now, false)
	if advance(first, now, true) != nil {
		t.Error("a fresh certificate is renewed")
	}
	announced := advance(first, later, true)
	if !bytes.Equal(announced["tls.crt"], first["tls.crt"]) || advance(announced, later, false) != nil {
		t.Error("the next certificate is served before it is trusted")
	}
	renewed := advance(announced, later, true)
	if bytes.Equal(renewed["tls.crt"], first["tls.crt"]) || !bytes.Equal(renewed.Bundle(), announced.Bundle()) {
		t.Error("the renewal does not change just the certificate")
	}
	for _, store := range []Store{first, announced, renewed} {
		if _, err := store.Serving(later); err != nil {
			t.Error(err)
		}
	}
}
