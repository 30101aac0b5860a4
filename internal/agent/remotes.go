package agent

import (
	"cmp"
	"context"
	"fmt"
	gosync "sync"
	"time"

	"github.com/trueup-dev/trueup/internal/redact"
	"github.com/trueup-dev/trueup/internal/render"
	"github.com/trueup-dev/trueup/internal/source"
)

// remotes keeps the bases, files and charts that one source's renders name. Only
// the first fetch of each holds a render up. Later ones run beside the poller.
type remotes struct {
	source   *source.Remotes
	interval time.Duration

	mu    gosync.Mutex
	known map[render.Remote]*supply
}

type supply struct {
	first gosync.Once
	answer
	failures int
	due      time.Time
	// refresh gives the answer of the fetch that is under way, if one is, and cancel ends that.
	refresh chan answer
	cancel  func()
}

type answer struct {
	render.Fetched
	err error
}

// fetch is safe for concurrent use. Its answer stays the same until the next round.
func (r *remotes) fetch(ctx context.Context, remote render.Remote) (render.Fetched, error) {
	r.mu.Lock()
	s := cmp.Or(r.known[remote], &supply{})
	r.known[remote] = s
	r.mu.Unlock()
	s.first.Do(func() {
		fetched, err := r.get(ctx, remote)
		s.take(answer{fetched, err}, r.interval)
	})
	return s.Fetched, s.err
}

func (s *supply) take(a answer, interval time.Duration) {
	const intervals = 20
	// A host that is down does not take away what it gave before.
	if a.err == nil || s.Version == "" {
		s.answer = a
	}
	if s.failures++; a.err == nil {
		s.failures, interval = 0, intervals*interval
	}
	s.due = time.Now().Add(pauseAfter(s.failures, interval))
}

// newRound takes in the answers that have arrived, and asks again for what is due. arrived is called
// on news. It returns a fault for each remote that has begun to be stale. No render may be under way.
func (r *remotes) newRound(ctx context.Context, inUse map[render.Remote]bool, arrived func()) (stale []error) {
	for remote, s := range r.known {
		select {
		case a := <-s.refresh:
			s.cancel()
			s.refresh = nil
			if s.take(a, r.interval); s.failures == 1 && s.err == nil {
				stale = append(stale, fmt.Errorf("%s is kept as it was last fetched, which a restart cannot do: %w", redact.MaskURLCredentials(remote.GetLocation()), a.err))
			}
		default:
		}
		if !inUse[remote] {
			s.stop()
			delete(r.known, remote)
			r.source.Drop(remote.URL, remote.Chart, remote.Ref)
		} else if s.refresh == nil && time.Now().After(s.due) {
			r.refresh(ctx, remote, s, arrived)
		}
	}
	return stale
}

func (r *remotes) refresh(ctx context.Context, remote render.Remote, s *supply, arrived func()) {
	ctx, s.cancel = context.WithCancel(ctx)
	result, before := make(chan answer, 1), s.Version
	s.refresh = result
	go func() {
		fetched, err := r.get(ctx, remote)
		if result <- (answer{fetched, err}); err == nil && fetched.Version != before {
			arrived()
		}
	}()
}

func (s *supply) stop() {
	if s.refresh != nil {
		s.cancel()
		<-s.refresh
	}
}

func (r *remotes) close() {
	for _, s := range r.known {
		s.stop()
	}
	clear(r.known)
	r.source.Close()
}

func (r *remotes) discard() {
	r.close()
	r.source.Discard()
}

func (r *remotes) get(ctx context.Context, remote render.Remote) (fetched render.Fetched, err error) {
	switch {
	case remote.Git:
		snapshot, err := r.source.FetchBase(ctx, remote.URL, remote.Ref)
		return render.Fetched{Tree: snapshot.Tree, Version: snapshot.Revision}, err
	case remote.Chart != "":
		fetched.Content, err = r.source.FetchChart(ctx, source.Chart{Repo: remote.URL, Name: remote.Chart, Version: remote.Ref, Devel: remote.Devel})
	default:
		fetched.Content, err = r.source.FetchFile(ctx, remote.URL)
	}
	fetched.Version = versionOf(fetched.Content, err)
	return fetched, err
}
