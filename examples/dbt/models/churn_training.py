import sqlnb


def model(dbt, session):
    """Train on the customers that have a label. dbt keeps the size of each class."""
    features = {"plan": "categorical", "months": "binned", "last_message": "multinomial"}
    customers = dbt.ref("customers")
    sqlnb.train(session, "churn", customers, target="churned", features=features, replace=True)
    return session.sql("FROM churn_class_counts")
