package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trueup-dev/trueup/internal/agent"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/source"
)

// workspace is the configuration and the files that a command works on.
type workspace struct {
	// dir is in a work tree that stands in for a source. It is empty if all are to be fetched.
	dir string
	// source narrows the command to one; branch replaces that one's.
	source, branch string

	config settings.Config
	// installed is whether config is the agent's, whose credentials are in the cluster.
	installed bool
	// within is dir from the repository's root.
	within   string
	workTree source.Snapshot
	agent.Input
	closers []func() error
}

func (w *workspace) addFlags(command *cobra.Command) {
	command.Flags().StringVar(&w.source, "source", "", "the only source to look at, and the one that DIR stands for")
	command.Flags().StringVar(&w.branch, "branch", "", "fetch this branch in place of the source's own")
	command.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
}

// configure takes --config, or else the installed agent's configuration, or else makes dir the only sync.
// The session must have looked for the agent if the cluster is to be asked.
func (w *workspace) configure(s *session) (err error) {
	if w.dir != "" {
		if w.workTree, w.within, err = source.OpenWorkTree(w.dir, false); err != nil {
			return err
		}
	}
	switch {
	case settings.IsSpecified(s.flags):
		w.config, err = settings.Load(s.flags)
		if s.store != nil {
			w.config.Name, w.config.Namespace = s.agent.Name, s.agent.Namespace
		}
	case s.published != "":
		w.config, err = settings.DecodePublished(s.published)
		w.installed = true
	default:
		w.config, err = settings.NewForDirectory(s.flags, w.within)
	}
	err = cmp.Or(err, w.chooseSource())
	if err == nil && w.dir != "" && slices.ContainsFunc(w.config.Sources, func(src settings.Source) bool { return src.Name == w.source && src.Submodules }) {
		w.workTree, _, err = source.OpenWorkTree(w.dir, true)
	}
	return err
}

func (w *workspace) chooseSource() error {
	var names []string
	for _, src := range w.config.Sources {
		names = append(names, src.Name)
	}
	if len(names) == 1 {
		w.source = cmp.Or(w.source, names[0])
	}
	switch i := slices.Index(names, w.source); {
	case w.dir != "" && w.branch != "":
		return errors.New("a work tree has its own branch; give DIR or --branch, not both")
	case i >= 0 && w.branch != "":
		w.config.Sources[i].FollowBranch(w.branch)
		// A pull request is not signed as a release is, and nothing is applied here.
		w.config.Sources[i].Verify = nil
	case i >= 0:
	case w.source != "" || w.dir != "" || w.branch != "":
		return fmt.Errorf("say which source this is about, with --source and one of: %s", strings.Join(names, ", "))
	}
	return nil
}

// includesSource reports whether the command is about a source.
func (w *workspace) includesSource(name string) bool { return w.source == "" || w.source == name }

// fetch gets a snapshot of each source that the command is about. With others it
// tries the rest too, as an object may have moved there. close must be called after.
func (w *workspace) fetch(ctx context.Context, s *session, others bool) error {
	// The daemon may be using the configured cache.
	scratch, err := os.MkdirTemp("", "trueup-")
	if err != nil {
		return fmt.Errorf("make a cache: %w; point TMPDIR at a writable directory", err)
	}
	w.Input = agent.Input{Snapshots: map[string]source.Snapshot{}, Scratch: scratch, Secret: w.config.GetSecret}
	if w.installed {
		w.Secret = func(name string) source.Secret { return s.readSecret(ctx, name) }
	}
	if s.client != nil {
		w.Values = func(ctx context.Context, _ *settings.Sync, id object.ID) (map[string]string, error) {
			return s.client.GetValues(ctx, id)
		}
	}
	for _, src := range w.config.Sources {
		if w.dir != "" && src.Name == w.source {
			w.Snapshots[src.Name] = w.workTree
		} else if w.includesSource(src.Name) || others {
			snapshot, err := w.fetchOne(ctx, s, src)
			switch {
			case err == nil:
				w.Snapshots[src.Name] = snapshot
			case w.includesSource(src.Name):
				return fmt.Errorf("%w. A clone can stand in for it, as DIR", err)
			default:
				s.err.printParagraph(yellow, 0, fmt.Sprintf("Doing without the source %s: %v", src.Name, err))
			}
		}
	}
	return nil
}

func (w *workspace) fetchOne(ctx context.Context, s *session, src settings.Source) (source.Snapshot, error) {
	options := w.config.BuildSourceOptions(src, w.Secret)
	options.CacheDir = filepath.Join(w.Scratch, src.Name)
	git := source.Open(options)
	w.closers = append(w.closers, git.Close)
	defer s.startProgress("Fetching the source " + src.Name)()
	return git.Poll(ctx)
}

func (w *workspace) close() {
	for _, closer := range w.closers {
		_ = closer()
	}
	_ = os.RemoveAll(w.Scratch)
}

// readSecret reads a Secret of the agent's with the user's own rights.
func (s *session) readSecret(ctx context.Context, name string) source.Secret {
	stored, err := s.client.Core.Secrets(s.agent.Namespace).Get(ctx, name, metav1.GetOptions{})
	return source.Secret{Location: fmt.Sprintf("the Secret %s/%s", s.agent.Namespace, name), Read: func() (map[string][]byte, error) {
		if apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("there is no Secret %s/%s; create it, or pass the agent's own file with --config", s.agent.Namespace, name)
		} else if err != nil {
			return nil, s.client.ExplainAccessError(err)
		}
		return stored.Data, nil
	}}
}
