package agent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	gosync "sync"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/render"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/source"
)

// ExternalInputs is what renders may need beside the repository.
type ExternalInputs struct {
	// Secret returns a secret that the configuration names.
	Secret func(name string) source.Secret
	// Values reads a ConfigMap or a Secret for a sync, and gives nil for an absent one. It is nil if there is no cluster.
	Values func(ctx context.Context, entry *settings.Sync, id object.ID) (map[string]string, error)
}

// supplier gets one source's renders what they need from outside. It is safe for concurrent use.
type supplier struct {
	ExternalInputs
	*remotes
}

func newSupplier(config settings.Config, src settings.Source, outside ExternalInputs, options source.Options) *supplier {
	return &supplier{outside, &remotes{
		source: source.NewRemotes(options, src.AllowedHosts, int64(config.Limits.FileSize)), interval: *src.Interval, known: map[render.Remote]*supply{},
	}}
}

func digest[T any](value T) string { return fmt.Sprintf("%x", sha256.Sum256(object.Encode(value))) }

// variables gathers a sync's. Later objects win over earlier ones, and its own values over all.
func (s *supplier) variables(ctx context.Context, entry *settings.Sync) (render.Variables, error) {
	v := render.Variables{Enabled: true, Values: map[string]string{}, Secret: map[string]bool{}, Partial: s.Values == nil && len(entry.Substitute.From) > 0}
	for _, from := range entry.Substitute.From {
		if v.Partial {
			break
		}
		id := from.ID(entry.Namespace)
		values, err := s.Values(ctx, entry, id)
		if err != nil {
			return v, fmt.Errorf("read the variables in %s: %s", id, cluster.DescribeError(err))
		}
		if values == nil && !from.Optional {
			return v, fmt.Errorf("%s, which holds the sync's variables, does not exist; create it, or mark it optional", id)
		}
		for name, value := range values {
			v.Values[name], v.Secret[name] = value, id.GroupKind() == object.Secret
		}
	}
	for name, value := range entry.Substitute.Values {
		v.Values[name], v.Secret[name] = value, false
	}
	return v, nil
}

// drawn is what one render took from outside: the version of each thing, which is empty if that failed.
type drawn struct {
	keys, variables *string
	remotes         map[render.Remote]string
}

// render runs one, and records what it draws.
func (s *supplier) render(ctx context.Context, pool *render.Pool, snapshot source.Snapshot, t target) (render.Result, drawn) {
	var d drawn
	request := render.Request{Dir: t.dir, Exclude: t.entry.Exclude, Defaults: t.entry.MetadataDefaults, Decrypts: t.entry.SOPS != nil}
	if t.entry.Substitute != nil {
		var err error
		request.Variables, err = s.variables(ctx, t.entry)
		if d.variables = new(versionOf(request.Variables, err)); err != nil {
			return render.Result{Err: err}, d
		}
	}
	if t.entry.SOPS != nil {
		request.Keys = gosync.OnceValues(func() (map[string][]byte, error) {
			keys, err := s.Secret(t.entry.SOPS.Secret).Read()
			d.keys = new(versionOf(keys, err))
			return keys, err
		})
	}
	var mu gosync.Mutex
	request.Fetch = func(ctx context.Context, remote render.Remote) (render.Fetched, error) {
		fetched, err := s.fetch(ctx, remote)
		mu.Lock()
		defer mu.Unlock()
		if d.remotes == nil {
			d.remotes = map[render.Remote]string{}
		}
		d.remotes[remote] = fetched.Version
		return fetched, err
	}
	result := pool.Render(ctx, snapshot.Tree, request, t.earlier)
	return result, d
}

func versionOf[T any](value T, err error) string {
	if err != nil {
		return ""
	}
	return digest(value)
}

// changed reports whether a render would now draw something else.
func (s *supplier) changed(ctx context.Context, entry *settings.Sync, d drawn) bool {
	if d.variables != nil && *d.variables != versionOf(s.variables(ctx, entry)) || d.keys != nil && *d.keys != versionOf(s.Secret(entry.SOPS.Secret).Read()) {
		return true
	}
	for remote, version := range d.remotes {
		if now, _ := s.fetch(ctx, remote); now.Version != version {
			return true
		}
	}
	return false
}

// bytes returns a canonical form, to digest with the render's other inputs.
func (d drawn) bytes() []byte {
	versions := slices.Sorted(maps.Values(d.remotes))
	if d.variables != nil {
		versions = append(versions, *d.variables)
	}
	return []byte(strings.Join(versions, " "))
}
