package agent

import (
	"context"
	"runtime/debug"
	gosync "sync"
	"time"
)

// mailbox carries work to the loop. Posting never blocks, so watches can post under their locks.
type mailbox struct {
	mu      gosync.Mutex
	letters []func()
	bell    chan struct{}
}

func newMailbox() *mailbox { return &mailbox{bell: make(chan struct{}, 1)} }

func (a *agent) post(letter func()) {
	m := a.mailbox
	m.mu.Lock()
	m.letters = append(m.letters, letter)
	m.mu.Unlock()
	ring(m.bell)
}

// ring signals on a channel that has room for one signal.
func ring(bell chan struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}

func (m *mailbox) empty() []func() {
	m.mu.Lock()
	defer m.mu.Unlock()
	letters := m.letters
	m.letters = nil
	return letters
}

func (a *agent) loop(ctx context.Context) {
	heartbeat := time.NewTicker(heartbeatInterval)
	defer heartbeat.Stop()
	for ctx.Err() == nil {
		a.health.beat()
		for _, letter := range a.mailbox.empty() {
			letter()
		}
		a.startPasses(ctx)
		a.publish(ctx)
		a.saveRevisions(ctx)
		if a.idle() {
			a.scanOrphans(ctx)
			a.startPasses(ctx)
		}
		if a.Once && a.idle() && !a.hopeful() {
			return
		}
		select {
		case <-a.mailbox.bell:
		case <-a.pollTriggers.bell:
			a.pollNow(a.pollTriggers.take())
		case <-a.reloaded:
			if !a.takeRules(*a.config.Load()) {
				return
			}
		case <-heartbeat.C:
		case <-ctx.Done():
		}
	}
}

// idle reports whether nothing is under way or waiting for its turn.
func (a *agent) idle() bool {
	for _, l := range a.lanes {
		if l.running+len(l.waiting) > 0 {
			return false
		}
	}
	for _, src := range a.sources {
		if !src.tried || src.rendering > 0 {
			return false
		}
	}
	return a.errands == 0
}

// hopeful reports whether a single run should stay for a retry.
func (a *agent) hopeful() bool {
	for _, s := range a.syncs {
		if s.hopeful {
			return true
		}
	}
	return false
}

// tidyLater gives a burst's memory back once things have been quiet for a moment.
func (a *agent) tidyLater() {
	const quiet = 2 * time.Second
	if a.tidy == nil {
		a.tidy = time.AfterFunc(quiet, debug.FreeOSMemory)
	}
	a.tidy.Reset(quiet)
}
