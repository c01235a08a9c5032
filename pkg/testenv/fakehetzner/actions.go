package fakehetzner

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// step is an action that has yet to be started.
type step struct {
	command string
	// work is optional, and runs beside requests. done, also optional, then changes the project.
	work func() error
	done func()
	// failed is optional, and runs in place of done.
	failed func()
}

// SetActionTime sets how long each action of that command takes, such as create_server.
func (p *Project) SetActionTime(command string, duration time.Duration) {
	defer p.lock()()
	p.actionTimes[command] = duration
}

// FailNext has the next action of that command fail.
func (p *Project) FailNext(command string) {
	defer p.lock()()
	p.failing[command] = true
}

// Settle waits until no action is running.
func (p *Project) Settle() { p.working.Wait() }

// start runs the steps one after the other, and locks the resource until they have ended.
func (p *Project) start(on *resource, steps ...step) (started []schema.Action) {
	var actions []*schema.Action
	for _, s := range steps {
		p.api.lastID++
		action := &schema.Action{ID: p.api.lastID, Command: s.command, Status: "running", Resources: []schema.ActionResourceReference{{ID: on.id}}}
		actions = append(actions, action)
		started = append(started, *action)
	}
	p.actions = append(p.actions, actions...)
	on.running += len(steps)
	p.working.Go(func() {
		for i, s := range steps {
			p.take(on, s, actions[i])
		}
	})
	return started
}

func (p *Project) take(on *resource, s step, action *schema.Action) {
	const usualTime = 10 * time.Millisecond
	unlock := p.lock()
	duration, fails := max(p.actionTimes[s.command], usualTime), p.failing[s.command] || !p.exists(on)
	delete(p.failing, s.command)
	unlock()

	time.Sleep(duration)
	var err error
	if fails {
		err = errors.New("the action has failed")
	} else if s.work != nil {
		err = s.work()
	}

	defer p.lock()()
	on.running--
	action.Status = "success"
	ending := s.done
	if err != nil {
		action.Status = "error"
		action.Error = &schema.ActionError{Code: "action_failed", Message: err.Error()}
		ending = s.failed
	}
	if ending != nil {
		ending()
	}
}

// act answers with one new action.
func (p *Project) act(on *resource, s step) answer {
	return answer{http.StatusCreated, map[string]any{"action": p.start(on, s)[0]}}
}

// listActions needs IDs, since Hetzner no longer lists all actions of a project.
func (p *Project) listActions(r *http.Request) answer {
	const most = 25
	ids := r.URL.Query()["id"]
	if len(ids) == 0 || len(ids) > most {
		return invalid("id")
	}
	unasked := func(action *schema.Action) bool { return !slices.Contains(ids, idText(action.ID)) }
	return answer{http.StatusOK, map[string]any{"actions": slices.DeleteFunc(slices.Clone(p.actions), unasked)}}
}

func listActionsOf(p *Project, found *resource, r *http.Request) answer {
	return page(r, "actions", slices.DeleteFunc(slices.Clone(p.actions), func(action *schema.Action) bool {
		return action.Resources[0].ID != found.id || r.FormValue("status") != "" && r.FormValue("status") != action.Status
	}))
}
