package agent

import (
	"context"
	"maps"
	"net/http"
	"slices"
	gosync "sync"

	"github.com/trueup-dev/trueup/internal/webhook"
)

// pollTriggers are the sources that webhooks have named since the loop last looked.
type pollTriggers struct {
	bell chan struct{}

	mu      gosync.Mutex
	sources map[string]bool
}

func (p *pollTriggers) add(sources []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sources == nil {
		p.sources = map[string]bool{}
	}
	for _, source := range sources {
		p.sources[source] = true
	}
	ring(p.bell)
}

func (p *pollTriggers) take() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer clear(p.sources)
	return slices.Collect(maps.Keys(p.sources))
}

func (d *daemon) webhook() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /webhook", &webhook.Handler{
		SecretFile: d.config.Load().Webhook.SecretFile, Log: d.Log,
		Sources: func() map[string]string {
			urls := map[string]string{}
			for _, source := range d.config.Load().Sources {
				urls[source.Name] = source.URL
			}
			return urls
		},
		Poll: func(ctx context.Context, sources []string) error {
			if !d.leading.Load() {
				// A Service sends calls to standbys too. They ask the leader, as a command would.
				answered := map[string]int64{}
				for _, source := range sources {
					answered[source] = 0
				}
				_, err := d.outside.RequestFetch(ctx, answered)
				return d.client.ExplainAccessError(err)
			}
			d.pollTriggers.add(sources)
			return nil
		},
	})
	return mux
}

func (a *agent) pollNow(sources []string) {
	for _, name := range sources {
		if src := a.sources[name]; src != nil {
			ring(src.pollTrigger)
		}
	}
}

// clearPollTrigger drops a trigger that the poll about to begin will answer.
func (src *sourceState) clearPollTrigger() {
	select {
	case <-src.pollTrigger:
	default:
	}
}
