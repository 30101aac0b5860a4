package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/report"
	"github.com/trueup-dev/trueup/internal/sync"
)

// rollout is a request to fetch, and the wait for what comes of it.
type rollout struct {
	wait     bool
	timeout  time.Duration
	revision string
	// syncs are those to wait for; none is all.
	syncs []string
	// requests are by source.
	requests map[string]int64
}

func newSyncCommand(s *session) *cobra.Command {
	var r rollout
	command := &cobra.Command{
		Use:   "sync [SYNC...]",
		Short: "Fetch now, and wait until that is applied and healthy",
		Long: `Have the agent poll its sources now. With --wait, exit 0 only once the syncs
have applied what it found and their objects are healthy, and else say what is
missing. A sync that only observes is waited for only if you name it.`,
		Example: `  # Deploy, and know when it is done
  git push && trueup sync --wait

  # In CI: one sync, and exactly this commit
  trueup sync apps-web-prod --wait --revision "$(git rev-parse HEAD)"`,
		ValidArgsFunction: s.completeSyncs,
		RunE: func(command *cobra.Command, names []string) error {
			r.syncs, r.wait = names, r.wait || r.revision != "" || command.Flags().Changed("timeout")
			return r.run(command.Context(), s)
		},
	}
	s.addNamespaceFlag(command, "the agent")
	command.Flags().BoolVar(&r.wait, "wait", false, "wait until the revision is applied and healthy")
	command.Flags().DurationVar(&r.timeout, "timeout", 5*time.Minute, "how long to wait")
	command.Flags().StringVar(&r.revision, "revision", "", "wait for this commit, whatever the agent finds first")
	return command
}

func (r *rollout) run(ctx context.Context, s *session) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	o, err := s.loadOverview(ctx)
	if err != nil {
		return err
	}
	for _, name := range r.syncs {
		// With a wait, the fetch may yet bring it.
		if o.contents.Records[name] == nil && !r.wait {
			return newUnknownSyncError(name, o.contents)
		}
	}
	answered := map[string]int64{}
	for _, source := range o.Sources {
		// A sync that has no inventory yet may come from any source.
		if len(r.syncs) == 0 || slices.ContainsFunc(r.syncs, func(name string) bool {
			return o.contents.Records[name] == nil || o.contents.Records[name].Inventory().Source == source.Name
		}) {
			answered[source.Name] = o.contents.Sources[source.Name].Fetched
		}
	}
	if r.requests, err = s.store.RequestFetch(ctx, answered); err != nil {
		return s.client.ExplainAccessError(err)
	}
	switch {
	case !r.wait && o.isAgentStopped():
		return fmt.Errorf("the agent %s is not running; it fetches when it starts", o.Agent)
	case !r.wait:
		s.err.printParagraph(plain, 0, "The agent is asked to fetch; --wait would wait for the result.")
		return nil
	}
	return s.waitUntilDone(ctx, r.timeout, func(o overview) (string, error) {
		o.Syncs = slices.DeleteFunc(o.Syncs, func(s syncOverview) bool { return !r.includesSync(s) })
		s.diagnose(ctx, o.Syncs)
		what, err := r.describePending(o)
		if what == "" && err == nil {
			s.out.printParagraph(green, 0, r.describeSuccess(o))
		}
		return what, err
	})
}

func (r *rollout) describePending(o overview) (string, error) {
	var revisions []string
	for _, source := range o.Sources {
		switch number, asked := r.requests[source.Name]; {
		case !asked:
		case o.contents.Sources[source.Name].Fetched < number:
			return "the agent to fetch and apply the source " + source.Name, nil
		case source.Error != "":
			return fmt.Sprintf("the source %s: %s", source.Name, source.Error), nil
		default:
			revisions = append(revisions, source.Revision)
		}
	}
	if !slices.ContainsFunc(revisions, func(revision string) bool { return strings.HasPrefix(revision, strings.ToLower(r.revision)) }) && r.revision != "" {
		return fmt.Sprintf("the revision %s; the agent has %s", report.AbbreviateRevision(r.revision), r.describeRevisions(o)), nil
	}
	for _, name := range r.syncs {
		if o.contents.Records[name] == nil {
			return "", newUnknownSyncError(name, o.contents)
		}
	}
	var waits []string
	for _, s := range o.Syncs {
		if what := s.describeUnready(); what != "" {
			waits = append(waits, fmt.Sprintf("the sync %s, which is %s", s.Name, what))
		}
	}
	if len(waits) == 0 && o.isAgentStopped() {
		return "the agent", nil
	}
	return sync.JoinTruncated(waits, 1), nil
}

func (r *rollout) includesSync(s syncOverview) bool {
	if len(r.syncs) > 0 {
		return slices.Contains(r.syncs, s.Name)
	}
	return s.Status != unconfigured && s.Mode != sync.Observe
}

// describeUnready says what keeps a sync from being applied and healthy, if anything does.
func (o syncOverview) describeUnready() string {
	idle := (o.Status == inventory.Suspended || o.Status == inventory.Observing) && o.stored.Pending == 0
	switch {
	case o.Status != inventory.Synced && !idle:
		return strings.TrimSuffix(fmt.Sprintf("%s: %s", o.Status, o.Message), ": ")
	case o.Health != object.Healthy:
		return fmt.Sprintf("%s: %s", o.Health, o.Ailing)
	}
	return ""
}

func (r *rollout) describeRevisions(o overview) string {
	var revisions []string
	for _, source := range o.Sources {
		if _, asked := r.requests[source.Name]; asked {
			revisions = append(revisions, fmt.Sprintf("%s at %s", source.Name, report.AbbreviateRevision(source.Revision)))
		}
	}
	return strings.Join(revisions, ", ")
}

func (r *rollout) describeSuccess(o overview) string {
	if !slices.ContainsFunc(o.Syncs, func(s syncOverview) bool { return s.Mode != sync.Observe }) {
		return fmt.Sprintf("Fetched %s. Nothing is applied, as the syncs only observe.", r.describeRevisions(o))
	}
	return fmt.Sprintf("Applied and healthy: %s, with %s.", report.FormatCount(len(o.Syncs), "sync"), r.describeRevisions(o))
}
