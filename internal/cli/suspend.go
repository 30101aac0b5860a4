package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/redact"
	"github.com/trueup-dev/trueup/internal/report"
)

const suspendArgs = "name one sync, or one object as in deploy/web, or pass --all"

// suspendOptions is the part that suspend and resume share.
type suspendOptions struct {
	*session
	controlOptions
	all bool
}

func (p *suspendOptions) addFlags(command *cobra.Command, all string) {
	command.Args, command.ValidArgsFunction = requireArgCount(0, 1, suspendArgs), p.completeSyncs
	command.Flags().BoolVar(&p.all, "all", false, all)
	p.addNamespaceFlag(command, "the object, or else of the agent")
	p.addTimeout(command)
}

// resolveSubject returns what the arguments name, and what the agent has stored.
func (p *suspendOptions) resolveSubject(ctx context.Context, args []string) (subject inventory.Suspension, contents inventory.Contents, err error) {
	switch {
	case p.all == (len(args) == 1):
		err = errors.New(suspendArgs)
	case p.all:
		err = p.open(ctx)
	case strings.Contains(args[0], "/"):
		subject.Object, err = p.openFor(ctx, args[0])
	default:
		subject.Sync, err = args[0], p.open(ctx)
	}
	if err == nil {
		contents, err = p.load(ctx)
	}
	return subject, contents, err
}

func newSuspendCommand(s *session) *cobra.Command {
	p := &suspendOptions{session: s}
	var reason string
	var length time.Duration
	command := &cobra.Command{
		Use:   "suspend SYNC | TYPE/NAME | --all",
		Short: "Stop writing to a sync or an object",
		Long: `Stop all writes and deletions, and return once the agent has. Drift is still
reported. A suspension outlives restarts. When it ends, the rules apply to
whatever was changed meanwhile.`,
		Example: `  # Hands off for an hour
  trueup suspend apps-web-prod --for 1h --reason "incident 42"

  # Only one object
  trueup suspend deploy/web -n shop`,
		RunE: func(command *cobra.Command, args []string) error {
			const maxReasonLength = 500
			if length < 0 || length == 0 && command.Flags().Changed("for") {
				return errors.New("--for must be more than zero; leave it out for no end")
			}
			suspension, contents, err := p.resolveSubject(command.Context(), args)
			if err != nil {
				return err
			}
			suspension.Reason, suspension.Since = redact.Truncate(reason, maxReasonLength), time.Now().UTC().Truncate(time.Millisecond)
			if length > 0 {
				suspension.Until = suspension.Since.Add(length)
			}
			return p.suspend(command.Context(), suspension, contents)
		},
	}
	p.addFlags(command, "every sync, new ones too")
	command.Flags().StringVar(&reason, "reason", "", "why, for status and the event")
	command.Flags().DurationVar(&length, "for", 0, "resume after this long, such as 1h")
	return command
}

func (p *suspendOptions) suspend(ctx context.Context, suspension inventory.Suspension, contents inventory.Contents) error {
	concerned := suspension.Sync
	if suspension.Object.Name != "" {
		inv, err := p.findOwningInventory(contents, suspension.Object)
		if concerned = inv.Sync; err != nil {
			return err
		}
	} else if !p.all && contents.Records[concerned] == nil {
		return newUnknownSyncError(concerned, contents)
	}
	if err := p.store.Suspend(ctx, suspension); err != nil {
		return p.client.ExplainAccessError(err)
	}
	_, err := p.waitForAcknowledgement(ctx, p.timeout, func(o overview) string {
		return o.firstSync(func(s syncOverview) bool {
			return (p.all || s.Name == concerned) && !slices.Contains(s.stored.Suspended, suspension.Subject()) && !suspension.IsExpired(time.Now())
		}, "to stop writing")
	})
	if err == nil {
		p.out.printParagraph(plain, 0, capitalizeMessage(report.DescribeSuspension(suspension)))
	}
	return err
}

// firstSync says what is being waited for in the first sync that passes a test, if any does.
func (o overview) firstSync(test func(syncOverview) bool, what string) string {
	for _, s := range o.Syncs {
		// These make no passes that could say so.
		idle := s.Status == unconfigured || s.stored.State == "" && s.Status == inventory.Failed
		if !idle && test(s) {
			return fmt.Sprintf("the sync %s %s", s.Name, what)
		}
	}
	return ""
}

func newResumeCommand(s *session) *cobra.Command {
	p := &suspendOptions{session: s}
	command := &cobra.Command{
		Use:   "resume SYNC | TYPE/NAME | --all",
		Short: "End a suspension",
		Example: `  # See what is waiting, and go on
  trueup diff
  trueup resume apps-web-prod`,
		RunE: func(command *cobra.Command, args []string) error {
			subject, contents, err := p.resolveSubject(command.Context(), args)
			if err != nil {
				return err
			}
			return p.resume(command.Context(), subject.Subject(), contents.Control.WithoutExpired(time.Now()).Suspensions)
		},
	}
	p.addFlags(command, "end every suspension")
	return command
}

func (p *suspendOptions) resume(ctx context.Context, subject string, inForce []inventory.Suspension) error {
	var ending []inventory.Suspension
	for _, suspension := range inForce {
		if p.all || suspension.Subject() == subject {
			ending = append(ending, suspension)
		} else {
			p.err.printParagraph(yellow, 0, "Still in force: "+report.DescribeSuspension(suspension))
		}
	}
	if len(ending) == 0 && len(inForce) > 0 {
		return fmt.Errorf("%s has no suspension of its own; resume one of those above, or --all", subject)
	} else if len(ending) == 0 {
		p.err.printParagraph(plain, 0, "Nothing is suspended.")
		return nil
	}
	if err := p.store.Resume(ctx, ending); err != nil {
		return p.client.ExplainAccessError(err)
	}
	_, err := p.waitForAcknowledgement(ctx, p.timeout, func(o overview) string {
		return o.firstSync(func(s syncOverview) bool {
			return slices.ContainsFunc(ending, func(e inventory.Suspension) bool { return slices.Contains(s.stored.Suspended, e.Subject()) })
		}, "to go on")
	})
	for _, suspension := range ending {
		if err == nil {
			p.out.printParagraph(plain, 0, "The suspension of "+suspension.Subject()+" has ended.")
		}
	}
	return err
}
