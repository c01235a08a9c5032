package report

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

var errCancelled = errors.New("cancelled; nothing was changed")

// CanAsk reports whether there is a terminal to ask on.
func (r *Reporter) CanAsk() bool {
	file, ok := r.streams.In.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Confirm asks a question, and returns an error unless the answer is yes.
func (r *Reporter) Confirm(ctx context.Context, question string) error {
	answer, err := r.ask(ctx, question+" [y/N] ", r.readLine)
	if err == nil && !strings.EqualFold(answer, "y") && !strings.EqualFold(answer, "yes") {
		return errCancelled
	}
	return err
}

// ConfirmWith is Confirm for what cannot be undone: the answer has to be the word.
func (r *Reporter) ConfirmWith(ctx context.Context, question, word string) error {
	answer, err := r.ask(ctx, question+" ", r.readLine)
	if err == nil && !strings.EqualFold(answer, word) {
		return errCancelled
	}
	return err
}

// AskSecret reads a line without showing it. It needs a terminal.
func (r *Reporter) AskSecret(ctx context.Context, question string) (string, error) {
	terminal := int(r.streams.In.(*os.File).Fd())
	if state, err := term.GetState(terminal); err == nil {
		defer func() { _ = term.Restore(terminal, state) }() // Ctrl-C would leave the echo off.
	}
	return r.ask(ctx, question+": ", func() string {
		secret, _ := term.ReadPassword(terminal)
		line(r.streams.ErrOut, "")
		return string(secret)
	})
}

func (r *Reporter) readLine() string {
	answer, _ := bufio.NewReader(r.streams.In).ReadString('\n')
	return strings.TrimSpace(answer)
}

func (r *Reporter) ask(ctx context.Context, prompt string, read func() string) (string, error) {
	if !r.CanAsk() {
		return "", plan.Failf(reason.NotConfirmed, "nothing was changed: there is no terminal to ask on").
			Thenf("add --yes to go ahead, or --dry-run=client to only see the plan")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.erase()
	_, _ = fmt.Fprint(r.streams.ErrOut, escape(prompt))

	// A read from a terminal cannot be cancelled, so Ctrl-C leaves this goroutine to the exit.
	answers := make(chan string, 1)
	go func() { answers <- read() }()
	select {
	case answer := <-answers:
		return answer, nil
	case <-ctx.Done():
		line(r.streams.ErrOut, "")
		return "", errCancelled
	}
}
