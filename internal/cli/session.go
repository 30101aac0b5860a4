package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/sync"
)

// session is one command's way to the cluster, and to the agent in it.
type session struct {
	out, err printer
	flags    *pflag.FlagSet
	access   cluster.Access
	// namespace is -n: an object's if the command names one, and else the agent's.
	namespace string

	client *cluster.Client
	agent  types.NamespacedName
	store  *inventory.Store
	// published is the agent's configuration, or empty if it has never run.
	published string
}

func (s *session) addNamespaceFlag(command *cobra.Command, whose string) {
	command.Flags().StringVarP(&s.namespace, "namespace", "n", "", "the namespace of "+whose)
}

func (s *session) dial() (err error) {
	if s.client == nil {
		s.client, err = cluster.Connect(s.access, "trueup-cli")
	}
	return err
}

var errNoAgent = errors.New("found no agent")

// findAgent takes the agent that the flags name, or the default one, or else the
// only one that there is. hint fills in what the flags leave open.
func (s *session) findAgent(ctx context.Context, hint types.NamespacedName) error {
	given, usual, err := settings.LoadAgent(s.flags)
	if err = cmp.Or(err, s.dial()); err != nil {
		return err
	}
	given.Name, given.Namespace = cmp.Or(given.Name, hint.Name), cmp.Or(given.Namespace, hint.Namespace)
	err = s.selectAgent(ctx, types.NamespacedName{Name: cmp.Or(given.Name, usual.Name), Namespace: cmp.Or(given.Namespace, usual.Namespace)})
	if s.published == "" && (given.Name == "" || given.Namespace == "") && (err == nil || cluster.IsDenied(err)) {
		agents, listErr := inventory.ListAgents(ctx, s.client.Core, given.Namespace)
		agents = slices.DeleteFunc(agents, func(a types.NamespacedName) bool { return given.Name != "" && a.Name != given.Name })
		if len(agents) > 1 {
			return fmt.Errorf("there are several agents, %s; choose with --agent-namespace and --agent-name", strings.Trim(fmt.Sprint(agents), "[]"))
		} else if listErr == nil && len(agents) == 1 {
			err = s.selectAgent(ctx, agents[0])
		}
	}
	if err == nil && s.published == "" {
		return fmt.Errorf("%w %s in the namespace %s; install it, check --context, or pass --agent-namespace and --agent-name", errNoAgent, s.agent.Name, s.agent.Namespace)
	}
	return s.client.ExplainAccessError(err)
}

func (s *session) selectAgent(ctx context.Context, agent types.NamespacedName) (err error) {
	s.agent, s.store = agent, inventory.NewStore(s.client.Core, agent.Name, agent.Namespace)
	s.published, err = s.store.GetPublishedConfig(ctx)
	return err
}

// open is for a command that is about the agent.
func (s *session) open(ctx context.Context) error {
	return s.findAgent(ctx, types.NamespacedName{Namespace: s.namespace})
}

// openFor is for a command that is about an object, written as in kubectl. The object's label says which agent.
func (s *session) openFor(ctx context.Context, reference string) (object.ID, error) {
	kind, name, _ := strings.Cut(reference, "/")
	if name == "" || strings.Contains(name, "/") {
		return object.ID{}, fmt.Errorf("%q is not an object; write it as TYPE/NAME, such as deploy/web, with -n for its namespace", reference)
	}
	if err := s.dial(); err != nil {
		return object.ID{}, err
	}
	if err := s.client.Mapper.Refresh(ctx, time.Now()); err != nil {
		return object.ID{}, s.client.ExplainAccessError(err)
	}
	resource, found := s.client.Mapper.FindByName(kind)
	if !found {
		return object.ID{}, fmt.Errorf("the cluster has no type %q; see kubectl api-resources", kind)
	}
	id := object.ID{Group: resource.Group, Kind: resource.Kind, Name: name}
	if resource.Namespaced {
		id.Namespace = cmp.Or(s.namespace, s.access.GetNamespace())
	}
	// An object that cannot be read gives no hint, and may yet be in an inventory.
	data, _ := s.client.Get(ctx, resource, id)
	meta, _ := object.DecodeMetadata(data)
	return id, s.findAgent(ctx, types.NamespacedName{Name: meta.Labels[object.AgentLabel]})
}

func (s *session) load(ctx context.Context) (inventory.Contents, error) {
	contents, err := s.store.Load(ctx)
	return contents, s.client.ExplainAccessError(err)
}

// findOwningInventory returns the inventory that has an object.
func (s *session) findOwningInventory(contents inventory.Contents, id object.ID) (inventory.Inventory, error) {
	var elsewhere []string
	for _, name := range slices.Sorted(maps.Keys(contents.Records)) {
		inv := contents.Records[name].Inventory()
		if inv.Entries[id] != nil {
			return inv, nil
		}
		for other := range inv.Entries {
			if other.Kind == id.Kind && other.Name == id.Name {
				elsewhere = append(elsewhere, "-n "+other.Namespace)
			}
		}
	}
	remedy := "check its name and -n"
	if slices.Sort(elsewhere); len(elsewhere) > 0 {
		remedy = "it has one of that name with " + sync.JoinTruncated(elsewhere, 3)
	}
	return inventory.Inventory{}, fmt.Errorf("the agent %s does not manage %s; %s", s.agent.Name, id, remedy)
}

func newUnknownSyncError(name string, contents inventory.Contents) error {
	return fmt.Errorf("there is no sync %q; use one of: %s", name, sync.JoinTruncated(slices.Sorted(maps.Keys(contents.Records)), 10))
}

// completeSyncs offers the agent's syncs to the shell.
func (s *session) completeSyncs(command *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), 3*time.Second)
	defer cancel()
	var contents inventory.Contents
	if s.flags = command.Flags(); s.open(ctx) == nil {
		contents, _ = s.load(ctx)
	}
	return slices.Sorted(maps.Keys(contents.Records)), cobra.ShellCompDirectiveNoFileComp
}
