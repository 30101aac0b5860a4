package source

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

// git follows one ref of a remote.
type git struct {
	options Options
	login   *authenticator
	cache   *cache
	// modules are the remotes of the submodules, by their caches; depth is how far down this one is.
	modules map[string]*git
	depth   int

	// last is the snapshot that Poll returned last, and at where the ref pointed then.
	last Snapshot
	at   tip
	// futile is a fetch that it would be a waste to make again.
	futile cachedFetchError
}

func newGit(options Options) *git {
	return &git{options: options, login: &authenticator{secret: options.Secret}, cache: openCache(filepath.Join(options.CacheDir, "own")), modules: map[string]*git{}}
}

// Poll costs one listing of refs if the ref has not moved.
func (g *git) Poll(ctx context.Context) (Snapshot, error) {
	var snapshot Snapshot
	var t tip
	err := g.runSession(ctx, func(r *remote) (err error) {
		if t, err = g.options.Ref.find(r.refs); err == nil && t != g.at {
			snapshot, err = g.ensureCached(r, t, true)
		}
		if err != nil {
			return err
		}
		// Before any submodule is fetched: only the signature vouches for its URL.
		return g.verify(t)
	})
	if err != nil || t == g.at {
		return g.last, err
	}
	if snapshot, err = g.mountSubmodules(snapshot, func(module *git, commit string) (Snapshot, error) { return module.FetchRevision(ctx, commit) }); err != nil {
		return Snapshot{}, err
	}
	if t.tag != "" {
		snapshot.Subject = t.tag + ": " + snapshot.Subject
	}
	g.dropUnusedModules(snapshot)
	g.last, g.at = snapshot, t
	return snapshot, nil
}

func (g *git) GetCached(revision string) (Snapshot, error) {
	snapshot, err := g.getCachedWithoutSubmodules(plumbing.NewHash(revision))
	if err != nil {
		return snapshot, err
	}
	return g.mountSubmodules(snapshot, (*git).GetCached)
}

// getCachedWithoutSubmodules leaves the submodules out.
func (g *git) getCachedWithoutSubmodules(commit plumbing.Hash) (Snapshot, error) {
	snapshot, err := g.cache.openSnapshot(commit)
	if err == nil {
		err = g.verify(g.cache.getVerifiedTip(commit))
	}
	return snapshot, err
}

func (g *git) FetchRevision(ctx context.Context, revision string) (Snapshot, error) {
	commit := plumbing.NewHash(revision)
	snapshot, err := g.getCachedWithoutSubmodules(commit)
	if err != nil {
		err = g.runSession(ctx, func(r *remote) (err error) {
			for _, t := range g.listCandidateTips(commit, r.refs) {
				// Another tree of the source's own cache may be in use.
				if snapshot, err = g.ensureCached(r, t, g.depth > 0 && g.cache.exceedsSizeLimit()); err == nil {
					err = g.verify(t)
				}
				if err == nil {
					break
				}
			}
			return err
		})
	}
	if err != nil {
		return snapshot, err
	}
	return g.mountSubmodules(snapshot, func(module *git, commit string) (Snapshot, error) { return module.FetchRevision(ctx, commit) })
}

func (g *git) Discard() error {
	g.closeModules()
	g.last, g.at, g.futile = Snapshot{}, tip{}, cachedFetchError{}
	return errors.Join(g.cache.wipe(), os.RemoveAll(g.options.CacheDir))
}

func (g *git) Close() error {
	g.closeModules()
	g.login.close()
	return g.cache.close()
}

// runSession lists the remote's refs, and words whatever goes wrong from there on.
func (g *git) runSession(ctx context.Context, then func(*remote) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r := &remote{ctx: ctx, idleTimeout: g.options.Timeout, login: g.login}
	r.idleTimer = time.AfterFunc(r.idleTimeout, func() { cancel(idleTimeoutError(r.idleTimeout)) })
	defer r.idleTimer.Stop()
	defer r.closeSession()

	var err error
	if r.address, err = ParseURL(g.options.URL); err == nil {
		err = r.connect()
	}
	if err == nil {
		err = then(r)
	}
	if context.Cause(ctx) != nil {
		// HTTP/2 would use a dead connection again.
		g.login.close()
	}
	if err != nil {
		return g.explainError(cmp.Or(context.Cause(ctx), err), r.refs != nil)
	}
	return nil
}
