package inventory

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/pager"

	"github.com/trueup-dev/trueup/internal/object"
)

// Labels on the objects in which an agent keeps its state.
const (
	StateLabel = "trueup.dev/state-of"
	RoleLabel  = "trueup.dev/role"
)

// Role is what one of the agent's own objects is for. It is part of the name.
type Role string

// The roles.
const (
	RoleInventory Role = "inventory"
	RolePart      Role = "part"
	RoleSource    Role = "source"
	RoleControl   Role = "control"
	RoleConfig    Role = "config"
	RoleKey       Role = "key"
	RoleLeader    Role = "leader"
)

// Store is where one agent keeps its state.
type Store struct {
	core             corev1client.CoreV1Interface
	agent, namespace string
	// pretends is whether writes only seem to succeed.
	pretends bool
}

// NewStore returns the store of the named agent.
func NewStore(core corev1client.CoreV1Interface, agent, namespace string) *Store {
	return &Store{core: core, agent: agent, namespace: namespace}
}

// WithDryRun returns the same store, but one that takes writes and makes none.
func (s *Store) WithDryRun() *Store {
	return &Store{core: s.core, agent: s.agent, namespace: s.namespace, pretends: true}
}

// GetSelector selects the store's objects.
func (s *Store) GetSelector() string { return StateLabel + "=" + s.agent }

// ParseName returns the role of one of the store's objects, and whom it is about.
func (s *Store) ParseName(name string) (Role, string) {
	role, subject, _ := strings.Cut(strings.TrimPrefix(name, s.agent+"."), ".")
	return Role(role), subject
}

// Neither agents' nor syncs' names hold a dot, so these names cannot collide.
func (s *Store) buildName(role Role, subject ...string) string {
	return strings.Join(append([]string{s.agent, string(role)}, subject...), ".")
}

func (s *Store) buildObjectMeta(role Role, subject ...string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:      s.buildName(role, subject...),
		Namespace: s.namespace,
		Labels:    map[string]string{StateLabel: s.agent, RoleLabel: string(role)},
	}
}

// GetLeaseMeta names the GetLeaseMeta on which the agent's processes elect a leader.
func (s *Store) GetLeaseMeta() metav1.ObjectMeta { return s.buildObjectMeta(RoleLeader) }

func (s *Store) configMaps() corev1client.ConfigMapInterface { return s.core.ConfigMaps(s.namespace) }

// EnsureKey returns the agent's digest key. The first call makes it, and the namespace
// if need be, and says so.
func (s *Store) EnsureKey(ctx context.Context) (key object.Key, made bool, err error) {
	const size, dataKey = 32, "key"
	secrets := s.core.Secrets(s.namespace)
	secret, err := secrets.Get(ctx, s.buildName(RoleKey), metav1.GetOptions{})
	made = apierrors.IsNotFound(err)
	if made {
		fresh := &corev1.Secret{ObjectMeta: s.buildObjectMeta(RoleKey), Data: map[string][]byte{dataKey: make([]byte, size)}}
		rand.Read(fresh.Data[dataKey])
		if s.pretends {
			return fresh.Data[dataKey], true, nil
		}
		if secret, err = secrets.Create(ctx, fresh, metav1.CreateOptions{}); apierrors.IsNotFound(err) {
			if err = s.createNamespace(ctx); err == nil {
				secret, err = secrets.Create(ctx, fresh, metav1.CreateOptions{})
			}
		}
		if apierrors.IsAlreadyExists(err) {
			secret, err = secrets.Get(ctx, fresh.Name, metav1.GetOptions{})
		}
	}
	if err != nil {
		return nil, false, fmt.Errorf("get Secret %s/%s: %w", s.namespace, s.buildName(RoleKey), err)
	}
	if len(secret.Data[dataKey]) < size {
		return nil, false, fmt.Errorf("the Secret %s/%s lacks its key; delete it, and Trueup makes a new one", s.namespace, secret.Name)
	}
	return secret.Data[dataKey], made, nil
}

func (s *Store) createNamespace(ctx context.Context) error {
	namespace := &corev1.Namespace{Name: s.namespace}
	if _, err := s.core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// Contents is all that a store holds.
type Contents struct {
	Records map[string]*Record
	Sources map[string]Source
	Control Control
	// Config is what PublishConfig stored.
	Config string
}

// Load reads the whole store, at one point in time.
func (s *Store) Load(ctx context.Context) (Contents, error) {
	contents := Contents{Records: map[string]*Record{}, Sources: map[string]Source{}}
	heads, parts := map[string]*corev1.ConfigMap{}, map[string]map[string][]byte{}

	list := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return s.configMaps().List(ctx, options)
	})
	err := list.EachListItem(ctx, metav1.ListOptions{LabelSelector: s.GetSelector()}, func(item runtime.Object) error {
		configMap := item.(*corev1.ConfigMap) //nolint:forcetypeassert // The list is typed.
		switch role, subject := s.ParseName(configMap.Name); role {
		case RoleInventory:
			heads[subject] = configMap
		case RolePart:
			sync, digest, _ := strings.Cut(subject, ".")
			if parts[sync] == nil {
				parts[sync] = map[string][]byte{}
			}
			parts[sync][digest] = configMap.BinaryData[partKey]
		case RoleSource:
			contents.Sources[subject] = decodeSource(configMap)
		case RoleControl:
			contents.Control = decodeControl(configMap)
		case RoleConfig:
			contents.Config = configMap.Data[configKey]
		case RoleKey, RoleLeader:
		}
		return nil
	})
	if err != nil {
		return Contents{}, fmt.Errorf("list the inventories in %s: %w", s.namespace, err)
	}
	for sync, configMap := range heads {
		contents.Records[sync] = s.NewRecord(sync)
		contents.Records[sync].open(configMap, parts[sync])
	}
	for sync, orphans := range parts {
		if heads[sync] == nil {
			contents.Records[sync] = s.NewRecord(sync)
			contents.Records[sync].spare = slices.Collect(maps.Keys(orphans))
		}
	}
	return contents, nil
}

func (s *Store) delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	if s.pretends {
		return nil
	}
	if err := s.configMaps().Delete(ctx, name, options); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete ConfigMap %s/%s: %w", s.namespace, name, err)
	}
	return nil
}

// put writes a ConfigMap whatever it held before.
func (s *Store) put(ctx context.Context, configMap *corev1.ConfigMap, exists bool) (*corev1.ConfigMap, error) {
	if s.pretends {
		return configMap, nil
	}
	if exists {
		if stored, err := s.configMaps().Update(ctx, configMap, metav1.UpdateOptions{}); !apierrors.IsNotFound(err) {
			return stored, err
		}
	}
	stored, err := s.configMaps().Create(ctx, configMap, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return s.configMaps().Update(ctx, configMap, metav1.UpdateOptions{})
	}
	return stored, err
}

func newReference(meta metav1.ObjectMeta) object.Reference {
	return object.Reference{
		ID:      object.ID{Kind: object.ConfigMap.Kind, Namespace: meta.Namespace, Name: meta.Name},
		Version: "v1",
		UID:     meta.UID,
	}
}
