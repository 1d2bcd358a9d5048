"""The built-in classifiers. Each is a factory of a scikit-learn estimator, named as its method."""

from typing import Annotated, Any

from napari_hemo.core.options import Option
from napari_hemo.learning.methods import classifier

Cost = Annotated[
    float,
    Option(
        "Inverse regularisation strength, C. A higher value fits the training data more closely.",
        minimum=1e-9,
    ),
]


@classifier(grid={"cost": (0.001, 0.01, 0.1, 1.0)}, most_rows=10**8)
def linear_svm(*, cost: Cost = 1.0) -> Any:
    """Create a linear support vector machine."""
    from napari_hemo.learning.svm import LinearSvm

    return LinearSvm(cost=cost)


@classifier(grid={"cost": (1.0, 10.0, 100.0)}, most_rows=4000)
def rbf_svm(*, cost: Cost = 1.0) -> Any:
    """Create a support vector machine with a Gaussian (RBF) kernel."""
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.svm import SVC

    # The multiclass scores of SVC are mostly vote counts, which calibrate poorly.
    return OneVsRestClassifier(SVC(C=cost))


@classifier(grid={"n_trees": (40, 120)})
def boosting(*, n_trees: Annotated[int, Option("Rounds.", "Trees", 1, 5000)] = 100) -> Any:
    """Create a gradient-boosted tree classifier."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    return HistGradientBoostingClassifier(max_iter=n_trees, early_stopping=False, random_state=0)


@classifier(grid={"penalty": (0.05, 2.0)}, most_rows=200_000)
def mlp(*, penalty: Annotated[float, Option("Weight decay.", minimum=0)] = 0.5) -> Any:
    """Create a small multi-layer perceptron."""
    from napari_hemo.learning.perceptron import Perceptron

    return Perceptron(penalty=penalty)


@classifier(grid={"neighbours": (1, 3, 7)}, most_rows=5000)
def knn(
    *, neighbours: Annotated[int, Option("Number of nearest neighbours.", minimum=1)] = 5
) -> Any:
    """Create a distance-weighted k-nearest-neighbours classifier."""
    from sklearn.neighbors import KNeighborsClassifier

    return KNeighborsClassifier(neighbours, weights="distance")


@classifier(grid={"share": (0.15, 0.4)}, most_rows=20_000)
def forest(
    *,
    share: Annotated[
        float, Option("Fraction of the features to consider at each split.", "", 0.01, 1)
    ] = 0.2,
) -> Any:
    """Create a random forest."""
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(max_features=share, class_weight="balanced", random_state=0)


@classifier(grid={"depth": (3, 6, 12)})
def tree(
    *, depth: Annotated[int, Option("Maximum depth of the decision tree.", minimum=1)] = 8
) -> Any:
    """Create a decision tree."""
    from sklearn.tree import DecisionTreeClassifier

    return DecisionTreeClassifier(max_depth=depth, class_weight="balanced", random_state=0)


@classifier(grid={"shrinkage": (0.1, 0.4, 0.8)})
def qda(
    *,
    shrinkage: Annotated[
        float, Option("Shrinkage of each class covariance towards a scaled identity.", "", 0.001, 1)
    ] = 0.1,
) -> Any:
    """Create a quadratic discriminant analysis classifier."""
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

    return QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=shrinkage, tol=0)


@classifier(grid={"cost": (0.03, 0.3, 3.0)})
def logistic(*, cost: Cost = 1.0) -> Any:
    """Create a logistic regression classifier."""
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=cost, class_weight="balanced", max_iter=500)
